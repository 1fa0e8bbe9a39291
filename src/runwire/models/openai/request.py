"""The body of a chat completion request."""

from base64 import b64encode
from collections.abc import Mapping
from typing import Any

import msgspec

from runwire.models.base import Image, ModelRequest
from runwire.models.history import sendable_arguments, tidy
from runwire.protocol.messages import Message
from runwire.protocol.text import mend_all


def encode_request(request: ModelRequest, params: Mapping[str, Any], origin: str) -> bytes:
    """`origin` names the host and model. Opaque fields go back only to where they came from."""
    messages: list[dict[str, Any]] = []
    if request.instructions:
        messages.append({"role": "system", "content": request.instructions})
    for message in tidy(request.messages):
        if message.role == "user":
            messages.append({"role": "user", "content": _user_content(message, request.images)})
        elif message.role == "tool":
            messages.append({"role": "tool", "tool_call_id": message.call_id, "content": message.text})
        else:
            messages.append(_assistant(message, origin, with_tools=bool(request.tools)))

    body = {**params, "messages": messages}
    if request.tools:
        body["tools"] = [{"type": "function", "function": msgspec.structs.asdict(t)} for t in request.tools]
    else:
        # OpenAI refuses these in a request that has no tools.
        body.pop("tool_choice", None)
        body.pop("parallel_tool_calls", None)
    try:
        return msgspec.json.encode(body)
    except UnicodeEncodeError:
        return msgspec.json.encode(mend_all(body))


def _user_content(message: Message, images: Mapping[str, Image]) -> str | list[dict[str, Any]]:
    if not message.attachments:
        return message.text
    parts: list[dict[str, Any]] = [
        {"type": "image_url", "image_url": {"url": _data_url(images[attachment.file_id])}}
        for attachment in message.attachments
        if attachment.file_id in images
    ]
    if parts and message.text:
        parts.append({"type": "text", "text": message.text})
    return parts or message.text


def _data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{b64encode(image.data).decode()}"


def _assistant(message: Message, origin: str, *, with_tools: bool) -> dict[str, Any]:
    extra = message.extra if message.extra and message.extra.get("origin") == origin else {}
    encoded: dict[str, Any] = {"role": "assistant", "content": message.text, **extra.get("fields", {})}
    # Thinking is needed again only around tools. DeepSeek then wants the field even on another's answers.
    if with_tools or message.calls:
        if origin.startswith("api.deepseek.com/"):
            encoded["reasoning_content"] = message.thinking
        elif "thinkingField" in extra:
            encoded[extra["thinkingField"]] = message.thinking
    if message.calls:
        encoded["content"] = message.text if message.text.strip() else None
        encoded["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": sendable_arguments(call)},
                **(call.extra if extra and call.extra else {}),
            }
            for call in message.calls
        ]
    return encoded
