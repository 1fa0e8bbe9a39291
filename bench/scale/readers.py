"""Many readers of one run."""

import asyncio
import statistics
from contextlib import AsyncExitStack

from bench.model import Prompt
from bench.report import figure
from bench.scale.rig import Rig, each
from tests.support.api import text_of


async def readers(rig: Rig):
    count = rig.sized(1000)
    cost = statistics.median([await _cost(rig, count) for _ in range(rig.sized(5))])
    yield f"One run with {count:,} readers", f"{figure(cost * 1e6)} µs per event and reader", "under 15 µs"


async def _cost(rig: Rig, count: int) -> float:
    prompt = Prompt(0, rig.sized(500), 50)
    async with rig.server() as server, AsyncExitStack() as stack:
        chat = rig.chat(server, "shared")
        await chat.ask("say 1")
        head = (await chat.snapshot())["sequence"]

        def attach(_):
            return stack.enter_async_context(chat.connect(afterSequence=head, follow="true"))

        streams = await each(attach, range(count))
        before = server.processes.cpu()
        await chat.send(str(prompt))
        await asyncio.gather(*(events.until("agent_state", state="completed") for events in streams))
        cpu = server.processes.cpu() - before
    assert all(text_of(events.seen) == "".join(prompt.answer()) for events in streams)
    return cpu / sum(len(events.seen) for events in streams)
