"""The far end of the generic webhook channel, or of a callback, on the Standard Webhooks library."""

import json
from datetime import UTC, datetime, timedelta

from aiohttp import web
from standardwebhooks import Webhook

from tests.channels.simulators.base import Simulator

SECRET = "whsec_YSBzZWNyZXQgZm9yIHRlc3RzLCBsb25nIGVub3VnaCE="


class Bridge(Simulator):
    has_buttons = True
    is_idempotent = True

    def __init__(self):
        super().__init__()
        self.signer = Webhook(SECRET)
        # By `webhook-id`.
        self.posts = {}

    def table(self):
        return {"type": "webhook", "url": f"{self.url}/hook?key=secret-query", "secret": SECRET}

    def routes(self):
        return [web.post("/hook", self.hook)]

    def request(self, message, age_s=0):
        body = {"sender": message.sender, "group": message.group}
        body["text"] = "" if message.kind == "location" else message.text
        if message.image:
            body["attachments"] = [{"url": f"{self.url}/files/{self.host(message.image)}"}]
        return self.signed(message.id, json.dumps(body), age_s)

    def signed(self, id_, body, age_s=0):
        at = datetime.now(UTC) - timedelta(seconds=age_s)
        headers = {"webhook-id": id_, "webhook-timestamp": str(int(at.timestamp()))}
        headers["webhook-signature"] = f"v1,b2xk {self.signer.sign(id_, at, body)}"
        return {"headers": headers, "data": body.encode()}

    async def hook(self, request):
        body, id_ = (
            self.signer.verify(await request.read(), dict(request.headers)),
            request.headers["webhook-id"],
        )

        def accept():
            if id_ not in self.posts:
                self.posts[id_] = body
                if "recipient" in body:
                    chat = body["group"] or body["recipient"]
                    self.buttons[chat] = list(body["buttons"].values()) or self.buttons[chat]
                    self.show(chat, body["text"])
                self.notify()
            self.require(self.posts[id_] == body, "one id for two bodies")
            return web.Response(status=204)

        return self.attempt(request, accept, busy=web.Response(status=429), refused=web.Response(status=410))
