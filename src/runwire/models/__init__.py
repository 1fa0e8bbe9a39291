"""Model streams, turned into one small set of deltas."""

from runwire.models.base import Image, Model, ModelError, ModelRequest, Sink, ToolSpec
from runwire.models.openai.model import OpenAIModel
from runwire.models.resolve import resolve_model

__all__ = ["Image", "Model", "ModelError", "ModelRequest", "OpenAIModel", "Sink", "ToolSpec", "resolve_model"]
