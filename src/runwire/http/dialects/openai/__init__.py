"""OpenAI Chat Completions, with an agent as the model."""

from runwire.http.dialects.openai.routes import router

__all__ = ["router"]
