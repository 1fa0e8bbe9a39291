import json
import time

from aiohttp import web
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.channels.simulators.base import Simulator, json_response

SECRET = "qq-app-secret-16"
KEY = Ed25519PrivateKey.from_private_bytes((SECRET * 2).encode())


class QQ(Simulator):
    has_buttons = True
    is_idempotent = True

    def __init__(self):
        super().__init__()
        # For each chat and message id, the `msg_seq`s that have been used.
        self.replies = {}
        self.lapsed = set()
        self.takes_pushes = True
        self.takes_links = True
        self.confirmed = []

    def table(self):
        return {"type": "qq", "app_id": "1024", "app_secret": SECRET, "base_url": self.url}

    def routes(self):
        return [
            web.post("/app/getAppAccessToken", self.token),
            web.post("/v2/{kind}/{chat}/messages", self.send),
            web.put("/interactions/{id}", self.confirm),
        ]

    def close_windows(self):
        self.lapsed |= set(self.replies)

    def request(self, message, age_s=0):
        group = {"group_openid": message.group} if message.group else {}
        if message.kind == "click":
            who = {"group_member_openid" if group else "user_openid": message.sender}
            type_, data = "INTERACTION_CREATE", {**who, "data": {"resolved": {"button_data": message.text}}}
        else:
            self.replies.setdefault((message.chat, message.id), set())
            type_ = "GROUP_AT_MESSAGE_CREATE" if group else "C2C_MESSAGE_CREATE"
            data = {"author": {"member_openid" if group else "user_openid": message.sender}}
            data["content"] = f" {message.text}" if message.kind == "text" else ""
            data["message_scene"] = {"ext": ["msg_idx=1", "auth_token=secret-scene"]}
        if message.image:
            url = f"{self.url}/files/{self.host(message.image)}?rkey=secret-link"
            data["attachments"] = [{"content_type": "image/png", "url": url, "filename": "a.png"}]
        return self.signed({"op": 0, "t": type_, "d": {"id": message.id, **group, **data}}, age_s)

    def signed(self, event, age_s=0):
        body, timestamp = json.dumps(event, indent=1).encode(), str(int(time.time() - age_s))
        signature = KEY.sign(timestamp.encode() + body).hex()
        return {
            "headers": {"X-Signature-Ed25519": signature, "X-Signature-Timestamp": timestamp},
            "data": body,
        }

    async def deliver(self, message):
        status, body = await self.post(**self.request(message))
        return status == 200 and json.loads(body) == {"op": 12, "d": 0}

    async def token(self, request):
        if await request.json() != {"appId": "1024", "clientSecret": SECRET}:
            return json_response(code=100016, message="invalid appid or secret")
        return json_response(access_token=self.new_token(), expires_in=str(self.token_life_s))

    async def confirm(self, request):
        self.confirmed.append(request.match_info["id"])
        self.notify()
        return json_response()

    async def send(self, request):
        body = await request.json()
        if not self.takes(request.headers["Authorization"].removeprefix("QQBot ")):
            return json_response(500, code=11244)
        busy, refused = json_response(400, err_code=40034100), json_response(400, err_code=40034006)
        return self.attempt(
            request, lambda: self.accept(body, **request.match_info), busy=busy, refused=refused
        )

    def accept(self, body, kind, chat):
        text = body["markdown"]["content"] if body["msg_type"] == 2 else body["content"]
        if not self.require(len(text) <= 4000, "over 4000 characters"):
            return json_response(400, err_code=40054007)
        if "://" in text and not self.takes_links:
            return json_response(400, err_code=40054010)
        if "msg_id" in body:
            used = self.replies[chat, body["msg_id"]]
            if body["msg_seq"] in used:
                return json_response(400, err_code=40054005)
            if (chat, body["msg_id"]) in self.lapsed:
                return json_response(400, err_code=40034005)
            if not self.require(len(used) < (5 if kind == "groups" else 4), "over the allowance"):
                return json_response(400, err_code=40034128)
            used.add(body["msg_seq"])
        elif not self.takes_pushes:
            return json_response(400, err_code=40034105)
        if "keyboard" in body:
            row = body["keyboard"]["content"]["rows"][0]
            self.buttons[chat] = [button["action"]["data"] for button in row["buttons"]]
        self.show(chat, text)
        return json_response(id="sent")
