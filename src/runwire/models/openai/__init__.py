"""A streaming client for OpenAI's Chat Completions API, which most providers and model servers speak."""
