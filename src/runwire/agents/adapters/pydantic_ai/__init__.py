"""Pydantic AI runs its own loop, and each model call and tool call in it is a step."""
