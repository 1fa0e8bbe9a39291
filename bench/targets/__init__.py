"""What can be measured. Each module in this package lists its own in `TARGETS`."""

import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from typing import Any

import aiohttp
import msgspec

from bench.processes import ROOT, Processes

APPS = ROOT / "bench" / "apps"


class Target(ABC):
    """A server: how to start it, how to ask it, and how to read its answer."""

    name: str

    @abstractmethod
    async def start(self, processes: Processes) -> int:
        """Start it and its stores, and give its port. `OPENAI_BASE_URL` and `OPENAI_API_KEY` are set."""

    @abstractmethod
    def request(self, session: str, prompt: str) -> dict[str, Any]:
        """The arguments of aiohttp's `post`. `url` is a path, and `session` is a new UUID."""

    @abstractmethod
    def text(self, data: Any) -> str | None:
        """The piece of the answer in one event's JSON, if it has one."""

    async def ask(self, http: aiohttp.ClientSession, session: str, prompt: str) -> AsyncIterator[str]:
        """The answer, as it arrives. Override this if it is not one POST that streams events."""
        async with http.post(**self.request(session, prompt)) as response:
            if not response.ok:
                raise RuntimeError(f"{self.name} answered {response.status}: {await response.text()}")
            rest = b""
            async for data in response.content.iter_any():
                *lines, rest = (rest + data).split(b"\n")
                events = (line[5:] for line in lines if line.startswith((b"data: {", b"data: [{")))
                if text := "".join([self.text(msgspec.json.decode(event)) or "" for event in events]):
                    yield text


def all_targets() -> dict[str, Target]:
    modules = (
        importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)
    )
    return {target.name: target for module in modules for target in module.TARGETS}
