"""Serving a stream. Frames are ready bytes, written straight to ASGI's `send`."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from runwire.protocol.errors import Problem
from runwire.protocol.wire import Entry
from runwire.runtime.core import Runtime
from runwire.runtime.streams import Stream
from runwire.store.base import StoreError

HEARTBEAT = b": keep-alive\n\n"
_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-store, no-transform"),
    (b"x-accel-buffering", b"no"),
]


def chat_frames(entries: list[Entry]) -> bytes:
    return b"".join([entry.chat_frame() for entry in entries])


@asynccontextmanager
async def watching(runtime: Runtime, stream: Stream, receive: Receive) -> AsyncIterator[None]:
    """Hold a stream open for a client. The block is cut short if that client leaves or stops reading."""

    async def until_gone() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        leave()

    def leave() -> None:
        if not patience.expired():
            patience.reschedule(0)

    try:
        with stream:
            async with asyncio.timeout(None) as patience:
                stream.on_stall(leave)
                listening = asyncio.create_task(until_gone())
                try:
                    yield
                finally:
                    listening.cancel()
    except TimeoutError:
        if not patience.expired():
            raise
    if not stream.over and stream.counts_as_watching:
        with suppress(Problem, StoreError):
            await runtime.intake.hung_up(stream.key, stream.version)


class EventStream(Response):
    """`render` may end the response early, without that being a hang-up, by setting the stream's `over`."""

    def __init__(
        self,
        runtime: Runtime,
        stream: Stream,
        render: Callable[[list[Entry]], bytes] = chat_frames,
        *,
        headers: Mapping[str, str] | None = None,
        may_be_empty: bool = False,
        opening: bytes = b"",
        closing: Callable[[], bytes] = bytes,
    ) -> None:
        self.status_code, self.background = 200, None
        self.raw_headers = _HEADERS + [(k.encode(), v.encode()) for k, v in (headers or {}).items()]
        self._runtime = runtime
        self._stream = stream
        self._render = render
        self._may_be_empty = may_be_empty
        self._opening = opening
        self._closing = closing

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        stream, render, last = self._stream, self._render, None
        async with watching(self._runtime, stream, receive):
            # 204 is what tells `EventSource` to stop reconnecting.
            rest = await stream.leftovers() if self._may_be_empty else None
            status, headers = (204, _HEADERS[1:2]) if rest == [] else (200, self.raw_headers)
            await send({"type": "http.response.start", "status": status, "headers": headers})
            body = render(rest) if rest else self._opening
            while not stream.over and scope["method"] != "HEAD":
                if body:
                    await send({"type": "http.response.body", "body": body, "more_body": True})
                entries = await stream.next()
                body = render(entries) if entries else b"" if stream.over else HEARTBEAT
            last = body + self._closing()
        # Outside the block, because finishing the response looks like a disconnect from in there.
        if last is not None:
            await send({"type": "http.response.body", "body": last})
