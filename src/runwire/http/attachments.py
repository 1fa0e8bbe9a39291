"""Turning a message's attachments into files of its session."""

import base64
import mimetypes
from urllib.parse import unquote_to_bytes

from runwire.http.bodies import AttachmentBody
from runwire.http.routing import Call
from runwire.protocol.errors import Problem
from runwire.protocol.events import Attachment
from runwire.runtime.records import SessionKey

_Content = tuple[str, bytes, str]


async def resolve(call: Call, key: SessionKey, given: list[AttachmentBody] | None) -> list[Attachment]:
    files = call.runtime.files
    # Nothing is stored until every one is known to be good.
    found = [
        await files.find(key, call.user, item.file_id) if item.file_id else _content(item)
        for item in given or ()
    ]
    return [
        item if isinstance(item, Attachment) else await files.put(key, call.user, *item) for item in found
    ]


def _content(item: AttachmentBody) -> _Content:
    header, comma, payload = (item.url or "").partition(",")
    if not (header.lower().startswith("data:") and comma):
        raise Problem("invalid_request", "An attachment's url must be a data: URL.")
    media_type, data = header[5:].partition(";")[0] or "text/plain", unquote_to_bytes(payload)
    if header.lower().endswith(";base64"):
        try:
            data = base64.b64decode(b"".join(data.split()), validate=True)
        except ValueError:
            raise Problem("invalid_request", "An attachment's data: URL is not valid Base64.") from None
    return item.name or f"attachment{mimetypes.guess_extension(media_type) or ''}", data, media_type
