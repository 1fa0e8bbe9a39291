"""A server for generated requests. Whatever address they name, it fetches nothing."""

import asyncio
import logging
from contextlib import asynccontextmanager
from logging.handlers import BufferingHandler
from tempfile import TemporaryDirectory
from unittest.mock import patch

from runwire import Run, Runwire, fetching
from runwire.testing.server import LoopbackServer
from tests.support.api import KEY


async def echo(run: Run) -> str:
    return f"Echo: {run.message}"


async def _refuse(url, **_):
    raise fetching.FetchError("This server fetches nothing.")


class _App(Runwire):
    """Ends each event stream after a moment, since Schemathesis reads every response to its end."""

    async def __call__(self, scope, receive, send):
        async def watch(message):
            if any(value.startswith(b"text/event-stream") for _, value in message.get("headers", ())):
                limit.reschedule(asyncio.get_running_loop().time() + 0.1)
            elif not message.get("more_body"):
                limit.reschedule(None)
            await send(message)

        try:
            async with asyncio.timeout(None) as limit:
                await super().__call__(scope, receive, watch)
        except TimeoutError:
            await send({"type": "http.response.body"})


@asynccontextmanager
async def serving(channels=()):
    """Gives the URL. An error that is only logged, as in a stream or a run, fails the block too."""
    errors, loggers = BufferingHandler(10**6), [logging.getLogger(name) for name in ("runwire", "uvicorn")]
    errors.setLevel(logging.ERROR)
    with TemporaryDirectory() as folder, patch.object(fetching, "download", _refuse):
        app = _App([echo], channels=channels, api_key=KEY, data_dir=folder, store=None, flush_ms=0, drain_s=0)
        for logger in loggers:
            logger.addHandler(errors)
        try:
            async with LoopbackServer(app) as server:
                yield server.url
        finally:
            for logger in loggers:
                logger.removeHandler(errors)
            assert not errors.buffer, errors.format(errors.buffer[0])
