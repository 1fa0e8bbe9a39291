"""The baseline: a relay that stores nothing and checks nobody."""

import sys

from bench.targets import APPS, Target


def uvicorn(python, app):
    """The command that serves an app in `bench/apps` as cheaply as uvicorn can."""
    fast = ("--loop", "uvloop", "--http", "httptools", "--no-access-log", "--timeout-keep-alive", "80")
    return (python, "-m", "uvicorn", app, "--app-dir", APPS, "--port", "{port}", *fast)


class Relay(Target):
    name = "relay"

    async def start(self, processes):
        return await processes.serve(*uvicorn(sys.executable, "relay:app"))

    def request(self, session, prompt):
        return {"url": "/chat", "json": {"message": prompt}}

    def text(self, data):
        return data["text"]


TARGETS = [Relay()]
