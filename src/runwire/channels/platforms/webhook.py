"""A channel to a bridge of your own, and the shortest example of how to write one."""

from typing import Annotated

from msgspec import Meta, Struct
from pydantic import Field
from starlette.responses import Response

from runwire.channels.base import Receiver, Request, read_json, shaped
from runwire.channels.messages import Inbound, Media, Part
from runwire.channels.standard_webhooks import SignedChannel
from runwire.protocol import wire


class _File(Struct, forbid_unknown_fields=True):
    url: str
    name: str = ""


class _Message(Struct, forbid_unknown_fields=True):
    sender: str
    text: str = ""
    group: str | None = None
    attachments: Annotated[list[_File], Meta(max_length=20)] = []


class Webhook(SignedChannel):
    name: str = "webhook"
    text_limit: int = Field(100_000, ge=200)

    async def webhook(self, request: Request, inbox: Receiver) -> Response:
        message_id = self.verify(request)
        body = shaped(raw := read_json(request.body), _Message)
        media = [Media(file.url, file.name) for file in body.attachments]
        await inbox.receive(Inbound(message_id, body.sender, body.text, body.group, media, raw=raw))
        return Response(status_code=202)

    async def send(self, part: Part) -> None:
        body = {
            "type": part.kind,
            "recipient": part.sender,
            "group": part.group,
            "replyTo": part.reply_to,
            "sessionId": part.session_id,
            "text": part.text,
            "buttons": part.buttons,
        }
        await self.post(part.id, wire.dumps(body))
