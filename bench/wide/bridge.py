"""The far side of a webhook channel."""

import asyncio
import base64
import json
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from aiohttp import web
from aiohttp.test_utils import RawTestServer
from standardwebhooks import Webhook

from tests.support.api import Api

_SECRET = base64.b64encode(b"a secret for the benchmark only").decode()


class Bridge:
    def __init__(self) -> None:
        self.env = {"BRIDGE_SECRET": _SECRET}
        self._replies: asyncio.Queue[str] = asyncio.Queue()

    @asynccontextmanager
    async def listening(self) -> AsyncIterator["Bridge"]:
        async with RawTestServer(self._take) as server:
            self.env["BRIDGE_URL"] = str(server.make_url("/"))
            yield self

    async def _take(self, request: web.BaseRequest) -> web.Response:
        self._replies.put_nowait((await request.json())["text"])
        return web.Response()

    async def ask(self, api: Api, text: str) -> str:
        """Send as a new user, and give the reply."""
        id_, now = uuid.uuid4().hex, datetime.now(UTC)
        body = json.dumps({"sender": id_, "text": text})
        headers = {"webhook-id": id_, "webhook-timestamp": str(int(now.timestamp()))}
        headers["webhook-signature"] = Webhook(_SECRET).sign(id_, now, body)
        answer = await api.request("POST", "/v1/channels/webhook/webhook", data=body, headers=headers)
        assert answer.status == 202, answer
        return await self._replies.get()
