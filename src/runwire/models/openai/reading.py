"""Reading a streamed response with few wake-ups, and letting go of it."""

import asyncio
import platform
import re
import socket
import sys
from collections.abc import Awaitable
from contextlib import suppress

import aiohttp

# Seconds to wait for the rest of a response once its outcome is known.
GRACE = 2
# A read under this many bytes is part of a trickle, not of a burst.
SMALL_READ = 16 << 10

_MAX_ERROR_BODY = 64 << 10
# Since Linux 4.18, lowering a socket's low-water mark wakes its reader for what is already waiting.
_HAS_LOW_WATER = sys.platform == "linux" and [*map(int, re.findall(r"\d+", platform.release())[:2])] >= [
    4,
    18,
]


async def read_excerpt(content: aiohttp.StreamReader) -> bytes:
    """As much of an error's body as comes promptly. The status is the news."""
    body = b""
    with suppress(aiohttp.ClientError, OSError):
        async with asyncio.timeout(GRACE):
            while data := await content.read(_MAX_ERROR_BODY - len(body)):
                body += data
    return body


def pause_until(flush: Awaitable[None], response: aiohttp.ClientResponse) -> None:
    """Let tokens gather in the kernel, so that one wake-up reads them all."""
    flushed = asyncio.ensure_future(flush)
    transport = response.connection.transport if response.connection else None
    if transport is None or transport.is_closing():
        return
    # A paused TLS transport goes on reading its socket, unless the kernel holds the wake-ups back.
    raw = transport.get_extra_info("socket") if _HAS_LOW_WATER and response.url.scheme == "https" else None

    def resume(_: object) -> None:
        if not transport.is_closing():
            _set_low_water(raw, 1)
            transport.resume_reading()

    transport.pause_reading()
    _set_low_water(raw, SMALL_READ)
    # A callback, because awaiting would wake the task twice, and cancelling it would cancel a shared future.
    flushed.add_done_callback(resume)


def let_go(response: aiohttp.ClientResponse, *, reusable: bool) -> None:
    if reusable and not response.content.is_eof():
        # aiohttp pools the connection when the body ends, just after `[DONE]`. The reply need not wait.
        timer = asyncio.get_running_loop().call_later(GRACE, response.close)
        response.content.on_eof(timer.cancel)
    else:
        response.close()


def _set_low_water(raw: socket.socket | None, size: int) -> None:
    if raw is not None:
        # The peer may have just closed the connection.
        with suppress(OSError):
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, size)
