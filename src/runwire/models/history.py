"""Putting a conversation into the shape that every provider accepts."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from runwire.protocol.messages import Message, ToolCall

_decode_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def tidy(messages: Sequence[Message]) -> list[Message]:
    """Drop empty answers, and join one side's messages that then meet: many templates want strict turns."""
    tidied: list[Message] = []
    for message in messages:
        if message.role == "assistant" and not message.calls and not message.text.strip():
            continue
        if message.role == "user" and tidied and tidied[-1].role == "user":
            last = tidied.pop()
            text = f"{last.text}\n\n{message.text}"
            message = replace(message, text=text, attachments=last.attachments + message.attachments)
        elif message.role == "assistant" and tidied and tidied[-1].role == "assistant" and not message.calls:
            last = tidied.pop()
            message = replace(last, text=f"{last.text}\n\n{message.text}")
        tidied.append(message)
    return tidied


def sendable_arguments(call: ToolCall) -> str:
    """Servers parse the calls in a history, so one broken call would fail every later request."""
    try:
        _decode_object(call.arguments)
    except (ValueError, RecursionError):
        return msgspec.json.encode({"invalid_json": call.arguments}).decode()
    return call.arguments
