import asyncio
import base64
import hashlib
import hmac
import json
import secrets
import time
from contextlib import suppress

from aiohttp import web

from tests.channels.simulators.base import Simulator, json_response

SECRET = "dingtalk-client-secret"
TOPIC = "/v1.0/im/bot/messages/get"


class DingTalk(Simulator):
    def __init__(self):
        super().__init__()
        # The chat of each `sessionWebhook` that has not expired.
        self.sessions = {}
        self.session_life_s = 5400
        self.pushes = 0

    def table(self):
        keys = {"client_id": "ding-app", "client_secret": SECRET}
        return {
            "type": "dingtalk",
            "mode": self.mode,
            "base_url": self.url,
            "webhook_origin": self.url,
            **keys,
        }

    def routes(self):
        return [
            web.post("/v1.0/oauth2/accessToken", self.token),
            web.post("/robot/sendBySession", self.reply),
            web.post("/v1.0/robot/{kind}/{action}", self.open_api),
        ]

    def close_windows(self):
        self.sessions.clear()

    def body(self, message):
        self.sessions[session := f"secret-session-{message.id}-{message.sender}"] = message.chat
        body = {
            "msgId": message.id,
            "conversationId": message.group or f"cid-{message.sender}",
            "conversationType": "2" if message.group else "1",
            "senderId": f"$:LWCP_v1:${message.sender}",
            "senderStaffId": message.sender,
            "robotCode": "ding-app",
            "sessionWebhook": f"{self.url}/robot/sendBySession?session={session}",
            "sessionWebhookExpiredTime": int((time.time() + self.session_life_s) * 1000),
        }
        if message.image:
            return body | {"msgtype": "picture", "content": {"downloadCode": self.host(message.image)}}
        if message.kind == "text":
            return body | {"msgtype": "text", "text": {"content": f" {message.text}"}}
        return body | {"msgtype": message.kind, "content": {"unknownMsgType": "?"}}

    async def token(self, request):
        if await request.json() != {"appKey": "ding-app", "appSecret": SECRET}:
            return json_response(400, code="invalidClientIdOrSecret", message="simulated")
        return json_response(accessToken=self.new_token(), expireIn=self.token_life_s)

    async def reply(self, request):
        raw = await request.read()
        body = json.loads(raw)

        def accept():
            if not (chat := self.sessions.get(request.query["session"])):
                return json_response(errcode=300001, errmsg="session expired")
            if self.require(len(raw) <= 20000, "a webhook body over 20000 bytes"):
                self.show(chat, self.text(body["msgtype"] == "markdown", body[body["msgtype"]]))
            return json_response(errcode=0, errmsg="ok")

        busy, refused = json_response(errcode=130101), json_response(errcode=460101)
        return self.attempt(request, accept, busy=busy, refused=refused)

    def text(self, markdown, content):
        self.require(not markdown or content["title"], "Markdown with no title")
        return content["text" if markdown else "content"]

    async def open_api(self, request):
        body, kind = await request.json(), request.match_info["kind"]
        if not self.takes(request.headers.get("x-acs-dingtalk-access-token")):
            return json_response(400, code="InvalidAuthentication")
        self.require(body["robotCode"] == "ding-app", "another robot's code")
        if kind == "messageFiles":
            return json_response(downloadUrl=f"{self.url}/files/{body['downloadCode']}")

        def accept():
            chat = body["openConversationId"] if kind == "groupMessages" else body["userIds"][0]
            self.pushes += 1
            if self.require(len(body["msgParam"].encode()) <= 15000, "a msgParam over 15000 bytes"):
                self.show(chat, self.text(body["msgKey"] == "sampleMarkdown", json.loads(body["msgParam"])))
            return json_response(processQueryKey="k", invalidStaffIdList=[], flowControlledStaffIdList=[])

        busy = json_response(403, code="Forbidden.AccessDenied.QpsLimitForApi")
        return self.attempt(request, accept, busy=busy, refused=json_response(400, code="group.disbanded"))


class DingTalkHttp(DingTalk):
    mode = "http"
    _last_ms = 0

    def request(self, message, age_s=0):
        self._last_ms = max(self._last_ms + 1, int(time.time() * 1000))
        timestamp = str(self._last_ms - age_s * 1000)
        digest = hmac.new(SECRET.encode(), f"{timestamp}\n{SECRET}".encode(), hashlib.sha256).digest()
        headers = {"timestamp": timestamp, "sign": base64.b64encode(digest).decode()}
        return {"headers": headers, "data": json.dumps(self.body(message)).encode()}


class DingTalkStream(DingTalk):
    mode = "stream"

    def __init__(self):
        super().__init__()
        self.socket = None
        self.logins = 0
        self.tickets = set()
        self.acks = {}

    def routes(self):
        opening = web.post("/v1.0/gateway/connections/open", self.open)
        return [*super().routes(), opening, web.get("/socket", self.connect)]

    async def open(self, request):
        wanted = {"clientId": "ding-app", "clientSecret": SECRET}
        if await request.json() != wanted | {"subscriptions": [{"type": "CALLBACK", "topic": TOPIC}]}:
            return json_response(401, code="authFailed")
        self.tickets.add(ticket := secrets.token_hex(8))
        return json_response(endpoint=f"{self.url.replace('http', 'ws')}/socket", ticket=ticket)

    async def connect(self, request):
        self.tickets.remove(request.query["ticket"])
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        self.socket, self.logins = socket, self.logins + 1
        self.notify()
        async for received in socket:
            with suppress(TypeError):
                ack = received.json()
                self.require(ack["code"] == 200 and isinstance(ack["data"], str), "a malformed ack")
                self.acks.pop(ack["headers"]["messageId"])[1].set_result(json.loads(ack["data"]))
        if self.socket is socket:
            self.socket = None
        for frame_id in [frame_id for frame_id, (its, _) in self.acks.items() if its is socket]:
            self.acks.pop(frame_id)[1].set_result(None)
        return socket

    async def frame(self, type_, topic, data):
        """Gives the acknowledgement's data, or `None` if the connection closes first."""
        await self.until(lambda: self.socket is not None)
        frame_id, ack = secrets.token_hex(8), asyncio.Future()
        self.acks[frame_id] = self.socket, ack
        headers = {"topic": topic, "messageId": frame_id, "time": "0"}
        with suppress(ConnectionError):
            await self.socket.send_json({"type": type_, "headers": headers, "data": json.dumps(data)})
        return await ack

    async def deliver(self, message):
        return await self.frame("CALLBACK", TOPIC, self.body(message)) == {"response": None}
