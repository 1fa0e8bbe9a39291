"""A server's channels. With none, it loads none of their code."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING

from runwire.channels.absent import Absent
from runwire.protocol.errors import SetupError
from runwire.runtime.core import Runtime

if TYPE_CHECKING:
    from runwire.channels.base import Channel
    from runwire.channels.line import Line


class Hub:
    """Make it before the runtime starts, so that no run can end unobserved."""

    def __init__(self, runtime: Runtime, channels: Sequence["Channel"]) -> None:
        self._runtime = runtime
        self.lines: dict[str, Line] = {}
        if channels:
            from runwire.channels import line

            check_channels(channels, list(runtime.agents))
            self.lines = {channel.name: line.Line(runtime, channel) for channel in channels}
        self._absent = Absent(runtime, self.lines.keys())
        runtime.observers += [*self.lines.values(), self._absent]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for line in self.lines.values():
                await stack.enter_async_context(line.running())
            watching = self._runtime.spawn(self._absent.watch())
            stack.push_async_callback(asyncio.wait, [watching])
            stack.callback(watching.cancel)
            yield


def check_channels(channels: Sequence["Channel"], agents: Sequence[str]) -> None:
    from runwire.channels.base import Channel

    names: set[str] = set()
    for channel in channels:
        if not isinstance(channel, Channel):
            raise SetupError(f"`channels` takes those of runwire.channels, not a {type(channel).__name__}.")
        if channel.name in names:
            raise SetupError(f"Two channels are named {channel.name!r}. Give one another `name`.")
        if channel.agent not in (None, *agents):
            raise SetupError(
                f"Channel {channel.name!r} names the agent {channel.agent!r}. Try {', '.join(agents)}."
            )
        names.add(channel.name)
