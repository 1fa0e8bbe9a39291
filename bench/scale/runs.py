"""Runs that were interrupted, and runs that wait."""

import asyncio
import time
from contextlib import AsyncExitStack

from bench.load import Server
from bench.model import Prompt
from bench.report import MB, figure
from bench.scale.rig import Rig, each
from tests.support.api import text_of


async def recovery(rig: Rig):
    for count in sorted({1, rig.sized(100)}):
        what = f"From ready to a new token of each recovered run, slowest of {count}"
        yield what, f"{figure(await _recover(rig, count) * 1e3)} ms", "under 1,000 ms"


async def _recover(rig: Rig, count: int) -> float:
    prompts = [Prompt(number, 150, 50) for number in range(count)]

    async def begin(prompt):
        async with rig.chat(server, prompt.number).stream(str(prompt)) as events:
            await events.until("token")

    async def resume(prompt):
        async with rig.chat(server, prompt.number).connect(afterSequence=0) as events:
            await events.until("agent_state", reason="recovered")
            await events.until("token")
            going = time.monotonic()
            assert text_of(await events.rest()) == "".join(prompt.answer())
        return going

    async with rig.server() as server:
        await asyncio.gather(*map(begin, prompts))
        await server.restart()
        ready = time.monotonic()
        return max(await asyncio.gather(*map(resume, prompts))) - ready


async def paused(rig: Rig):
    """Paused runs, and then a stream that waits on each."""
    count, seconds = rig.sized(10_000), max(30 * rig.scale, 0.1)

    async def pause(number):
        assert (await rig.chat(server, number).ask("pause"))["status"] == "paused"

    async def watch(number):
        events = await streams.enter_async_context(rig.chat(server, number).connect())
        await events.until("agent_state", state="paused")

    async with rig.server() as server, rig.server() as empty, AsyncExitStack() as streams:
        await each(pause, range(count))
        (cpu, memory), (cpu_0, memory_0) = await asyncio.gather(_idle(server, seconds), _idle(empty, seconds))
        what, goal = f"{count:,} paused runs", "about as when empty"
        yield f"Idle CPU, {what}", f"{cpu:.3%} of a core; empty {cpu_0:.3%}", goal
        yield f"Memory, {what}", f"{figure(memory / MB)} MB; empty {figure(memory_0 / MB)}", goal
        # A new process has no freed memory for the streams to hide in.
        await server.restart()
        await watch(0)
        before = server.processes.memory()
        yield f"Memory, {what}, after a restart", f"{figure(before / MB)} MB", goal
        await each(watch, range(count))
        cpu, memory = await _idle(server, seconds)
        yield (
            f"Memory, {count:,} idle streams",
            f"{figure((memory - before) / count / 1e3)} KB each",
            "under 30 KB",
        )
        yield f"Idle CPU, {count:,} idle streams", f"{cpu:.3%} of a core", ""


async def _idle(server: Server, seconds: float) -> tuple[float, int]:
    """The share of a core that it uses while left alone, and its memory after that."""
    await asyncio.sleep(seconds / 30)
    before = server.processes.cpu()
    await asyncio.sleep(seconds)
    return (server.processes.cpu() - before) / seconds, server.processes.memory()
