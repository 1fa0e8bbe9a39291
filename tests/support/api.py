"""A plain HTTP client for tests. It shares no code with Runwire, so it checks what is on the wire."""

import asyncio
import json
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import aiohttp
import jwt

KEY = "rw_test_key_0123456789"
JWT_SECRET = "a-secret-for-tests-that-is-long-enough"
FINAL = ("completed", "failed", "cancelled")


def token(user, expires_in=600, secret=JWT_SECRET, **claims):
    return jwt.encode({"sub": user, "exp": int(time.time()) + expires_in, **claims}, secret)


@dataclass
class Answer:
    status: int
    headers: Any
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def problem(self):
        """The status and code of a problem document."""
        assert self.headers["content-type"] == "application/problem+json", self
        assert self.json["status"] == self.status
        return self.status, self.json["code"]


class Events:
    """An open event stream. `seen` has all that was read, and `comments` counts the heartbeats."""

    def __init__(self, response):
        self.response = response
        self.seen = []
        self.comments = 0
        self._buffer = b""

    async def frame(self):
        """The next event, `{}` for a comment, or `None` at the end."""
        while b"\n\n" not in self._buffer:
            if not (data := await self.response.content.readany()):
                return None
            self._buffer += data
        frame, _, self._buffer = self._buffer.partition(b"\n\n")
        if frame.startswith(b":"):
            self.comments += 1
            return {}
        # Split the Unicode way, as the least forgiving clients do.
        fields = dict(line.split(": ", 1) for line in frame.decode().splitlines())
        event = json.loads(fields["data"])
        assert (fields["id"], fields["event"]) == (str(event["sequence"]), event["type"])
        self.seen.append(event)
        return event

    async def until(self, type_, **data):
        while (event := await self.frame()) is not None:
            if event.get("type") == type_ and data.items() <= event["data"].items():
                return event
        raise AssertionError(f"The stream ended with no {type_} {data}: {self.seen}")

    async def rest(self):
        while await self.frame() is not None:
            pass
        return self.seen


class Api:
    def __init__(self, http: aiohttp.ClientSession, url: str, key: str | None = KEY, headers=None):
        self.http, self.url, self.key = http, url, key
        self.headers = ({"Authorization": f"Bearer {key}"} if key else {}) | (headers or {})

    def as_user(self, user, **claims):
        return Api(self.http, self.url, token(user, **claims))

    def chat(self, agent, session="s"):
        return Chat(self, agent, session)

    def open(self, method, path, headers=None, **options):
        return self.http.request(method, self.url + path, headers=self.headers | (headers or {}), **options)

    async def request(self, method, path, **options):
        async with self.open(method, path, **options) as response:
            return Answer(response.status, response.headers, await response.read())

    async def get(self, path, **params):
        return await self.request("GET", path, params=params)

    @asynccontextmanager
    async def stream(self, method, path, **options):
        async with self.open(method, path, **options) as response:
            assert response.status in (200, 204), await response.text()
            try:
                yield Events(response)
            finally:
                response.close()


class Chat:
    def __init__(self, api, agent, session):
        self.api = api
        self.path = f"/v1/chatbot/{agent}/sessions/{session}"
        self.trajectory_path = f"/v1/agents/{agent}/sessions/{session}/trajectory"

    async def get(self, route, **params):
        return await self.api.get(f"{self.path}/{route}", **params)

    async def post(self, route, **body):
        return await self.api.request("POST", f"{self.path}/{route}", json=body)

    async def send(self, message="Hi", **body):
        """Send without waiting."""
        answer = await self.post("chat?sse=async", message=message, **body)
        assert answer.status == 202, answer
        return answer.json

    async def ask(self, message="Hi", **body):
        """Send, and give the run once it has ended or paused."""
        answer = await self.post("chat?stream=false", message=message, **body)
        assert answer.status == 200, answer
        return answer.json

    def stream(self, message="Hi", **body):
        return self.api.stream("POST", f"{self.path}/chat", json={"message": message, **body})

    def connect(self, headers=None, **params):
        return self.api.stream("GET", f"{self.path}/sse/connect", params=params, headers=headers)

    async def replay(self, **params):
        """Every chat event, once no run is unfinished."""
        async with self.connect(**{"afterSequence": 0} | params) as events:
            return await events.rest()

    async def snapshot(self, **params):
        answer = await self.get("snapshot", **params)
        assert answer.status == 200, answer
        return answer.json

    async def settled(self):
        """The latest run, once it has ended or paused."""
        while True:
            snapshot = await self.snapshot()
            if (run := snapshot["runs"][-1])["status"] in (*FINAL, "paused"):
                return run
            async with self.connect(afterSequence=snapshot["sequence"], runId=run["runId"]) as events:
                await events.until("agent_state")

    async def decide(self, approval, decision="approve", **more):
        return await self.post("action/approve", approvalId=approval["approvalId"], decision=decision, **more)

    async def upload(self, name, content, media_type=None):
        form = aiohttp.FormData(quote_fields=False)
        form.add_field("file", content, filename=name, content_type=media_type)
        return await self.api.request("POST", f"{self.path}/files", data=form)

    async def trajectory(self):
        accept = {"Accept": "application/x-ndjson"}
        answer = await self.api.request("GET", f"{self.trajectory_path}/events", headers=accept)
        assert answer.status == 200, answer
        return [json.loads(line) for line in answer.body.decode().splitlines()]


def data_of(events, type_):
    return [event["data"] for event in events if event["type"] == type_]


def text_of(events):
    """The answer by rule: the tokens joined, less retracted parts."""
    retracted = {part for data in data_of(events, "retract") for part in data["partIds"]}
    return "".join(data["text"] for data in data_of(events, "token") if data["partId"] not in retracted)


def cards_of(run):
    return [{"status": p["status"], **p["fields"]} for p in run["parts"] if p["type"] == "card"]


async def eventually(check, timeout=30):
    """For the few things that announce themselves by no event."""
    async with asyncio.timeout(timeout):
        while not (result := await found if asyncio.iscoroutine(found := check()) else found):
            await asyncio.sleep(0.02)
    return result
