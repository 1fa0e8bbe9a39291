"""A very long session against a short one."""

import statistics
import time

from bench.load import Server
from bench.model import Prompt
from bench.report import figure
from bench.scale.rig import Rig, runwire
from tests.support.api import Chat, text_of

_EVENTS_PER_TURN = 250
_PROMPT = Prompt(0, 20, 0)


async def long_log(rig: Rig):
    sizes = rig.sized(10_000), rig.sized(1_000_000)
    # With no flush window, each thing said is an event.
    async with rig.server(runwire(RUNWIRE_FLUSH_MS="0")) as server:
        heads = [await _fill(rig.chat(server, index), size) for index, size in enumerate(sizes)]
        server.target = runwire()
        await server.restart()
        chats = [rig.chat(server, index) for index in range(len(sizes))]

        rate, cpu_rate = await _replay(server, chats[-1], heads[-1])
        what = f"Replay of {heads[-1]:,} events"
        yield what, f"{figure(rate)} a second; {figure(cpu_rate)} a CPU second", "over 200,000"

        for what, action in _ACTIONS.items():
            costs = [[], []]
            for _ in range(max(rig.sized(30), 3)):
                for chat, head, found in zip(chats, heads, costs, strict=True):
                    before = server.processes.cpu()
                    await action(chat, head)
                    found.append(server.processes.cpu() - before)
            small, large = (statistics.median(found) * 1e3 for found in costs)
            figures = f"{large / small:.2f}x: {figure(large)} ms of CPU against {figure(small)}"
            yield f"{what}, at {sizes[1]:,} events against {sizes[0]:,}", figures, "at most 2x"


async def _fill(chat: Chat, events: int) -> int:
    while True:
        await chat.ask(f"say {_EVENTS_PER_TURN}")
        if (head := (await chat.get("run-status")).json["sequence"]) >= events:
            return head


async def _replay(server: Server, chat: Chat, head: int) -> tuple[float, float]:
    began, before = time.monotonic(), server.processes.cpu()
    async with chat.connect(afterSequence=0) as events:
        body = await events.response.read()
    took, cpu = time.monotonic() - began, server.processes.cpu() - before
    assert body.count(b"\n\n") - body.count(b": keep-alive\n\n") == head
    return head / took, head / cpu


async def _page(chat: Chat, head: int) -> None:
    page = await chat.api.get(f"{chat.trajectory_path}/events", afterSequence=head // 2, limit=100)
    assert page.json["events"][0]["sequence"] == head // 2 + 1


async def _reconnect(chat: Chat, head: int) -> None:
    assert len(await chat.replay(afterSequence=head - 50)) == 50


async def _snapshot(chat: Chat, head: int) -> None:
    assert (await chat.snapshot())["sequence"] == head


async def _turn(chat: Chat, head: int) -> None:
    async with chat.stream(str(_PROMPT)) as events:
        assert text_of(await events.rest()) == "".join(_PROMPT.answer())


_ACTIONS = {"A page": _page, "A reconnect": _reconnect, "The snapshot": _snapshot, "A new turn": _turn}
