"""What the measures share."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass

import aiohttp

from bench.load import Server, running
from bench.targets import APPS, Target
from bench.targets.runwire import Runwire
from tests.support.api import Api, Chat

# What was measured, the figure, and the goal.
Row = tuple[str, str, str]


def runwire(**env: str) -> Target:
    return Runwire(app=APPS / "runwire_scale.py", **env)


@dataclass
class Rig:
    http: aiohttp.ClientSession
    model_port: int
    scale: float
    # For the measures that any server can take.
    targets: list[Target]

    def sized(self, count: int) -> int:
        return max(1, round(count * self.scale))

    @asynccontextmanager
    async def server(self, target: Target | None = None) -> AsyncIterator[Server]:
        async with running(target or runwire(), self.model_port) as server:
            yield server

    def chat(self, server: Server, session: object) -> Chat:
        return Api(self.http, f"http://127.0.0.1:{server.port}").chat("support", session)


async def each(work: Callable[..., Awaitable], items: Iterable, at_once: int = 50) -> list:
    slots = asyncio.Semaphore(at_once)

    async def one(item):
        async with slots:
            return await work(item)

    return await asyncio.gather(*map(one, items))
