"""Runwire on its own chat route, with auth on."""

from bench.targets import APPS, Target
from tests.support.api import KEY
from tests.support.process import RUNWIRE

AUTH = {"Authorization": f"Bearer {KEY}"}


class Runwire(Target):
    def __init__(self, name="runwire", app=APPS / "runwire_agent.py", **env):
        self.name = name
        self.app = app
        self.env = {"RUNWIRE_API_KEY": KEY} | env

    async def start(self, processes):
        return await processes.serve(*RUNWIRE, "serve", self.app, "--port", "{port}", env=self.env)

    def request(self, session, prompt):
        url = f"/v1/chatbot/support/sessions/{session}/chat"
        return {"url": url, "json": {"message": prompt}, "headers": AUTH}

    def text(self, data):
        return data["data"]["text"] if data["type"] == "token" else None


TARGETS = [Runwire(), Runwire("runwire-unmerged", RUNWIRE_FLUSH_MS="0")]
