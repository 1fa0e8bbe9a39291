"""Seeded random agents, paused and crashed at random: each thing is said once, and no step runs twice."""

import asyncio
import itertools
import json
import random
import re
from collections import Counter
from typing import NamedTuple

import pytest

from runwire import StepUnknown, agent
from tests.support.api import FINAL, cards_of, text_of

SHOWN = ["say", "think", "reference", "card"]
STEPS = ["step", "repeatable", "failing"]
FORKS = ["gather", "group", "background"]


class Act(NamedTuple):
    kind: str
    number: int
    # Inside a step that is never run again.
    final: bool
    bodies: list[list["Act"]]


def program(chance, numbers, depth=0, final=False):
    acts = []
    for _ in range(chance.randint(1, 4) if depth < 4 else 0):
        kind = chance.choice(["say", "sleep", *SHOWN, *STEPS, *FORKS, *([] if final else ["approve"])])
        inside = final or kind in ("step", "failing")
        count = 2 if kind in FORKS else int(kind in STEPS or kind == "card")
        bodies = [program(chance, numbers, depth + count, inside) for _ in range(count)]
        acts.append(Act(kind, next(numbers), final, bodies))
    return acts


def walk(acts):
    for act in acts:
        yield act
        for body in act.bodies:
            yield from walk(body)


class Player:
    def __init__(self, chance):
        self.chance = chance
        self.ran = Counter()
        self.interrupted = set()

    async def play(self, run, acts):
        for act in acts:
            await self.do(run, act)

    async def do(self, run, act):
        mark = f"<{act.number}>"
        match act.kind:
            case "say":
                await run.say(mark)
            case "think":
                await run.think(mark)
            case "reference":
                await run.reference(mark)
            case "sleep":
                await asyncio.sleep(self.chance.random() / 50)
            case "approve":
                assert await run.approve(mark)
            case "card":
                card = await run.card("note", mark=mark)
                await self.play(run, act.bodies[0])
                await card.update("done")
            case "gather":
                await asyncio.gather(*(self.play(run, body) for body in act.bodies))
            case "group":
                async with asyncio.TaskGroup() as group:
                    for body in act.bodies:
                        group.create_task(self.play(run, body))
            case "background":
                task = asyncio.create_task(self.play(run, act.bodies[0]))
                await self.play(run, act.bodies[1])
                await task
            case _:
                await self.step(run, act)

    async def step(self, run, act):
        async def body(number):
            self.ran[run.id, number] += act.kind != "repeatable"
            await self.play(run, act.bodies[0])
            await asyncio.sleep(self.chance.random() / 50)
            if act.kind == "failing":
                raise KeyError(number)
            return number

        try:
            assert await run.step("work", body, act.number, repeatable=act.kind == "repeatable") == act.number
        except KeyError as error:
            assert error.args == (act.number,)
        except StepUnknown:
            self.interrupted.add(run.id)


@pytest.mark.parametrize("restarts", [0, 6])
@pytest.mark.parametrize("seed", range(2))
async def test_whatever_an_agent_does_is_done_and_said_once(serve, seed, restarts):
    chance = random.Random(seed)
    programs = {str(number): program(chance, itertools.count()) for number in range(20)}
    player = Player(chance)

    @agent(recover=True)
    async def actor(run):
        await player.play(run, programs[run.session_id])

    api = await serve(actor)
    for name in programs:
        await api.chat("actor", name).send(onDisconnect="continue")
    ended = {}
    for turn in itertools.count():
        await asyncio.sleep(chance.random() / 20)
        if turn < restarts * 2 and turn % 2:
            await api.restart(crash=chance.random() < 0.6)
        for name in programs.keys() - ended.keys():
            (run,) = (await api.chat("actor", name).snapshot())["runs"]
            if run["status"] in FINAL:
                ended[name] = run
            elif run["pendingApprovals"]:
                await api.chat("actor", name).decide(chance.choice(run["pendingApprovals"]))
        if len(ended) == len(programs):
            break

    assert max(player.ran.values()) == 1
    for name, run in ended.items():
        assert text_of(await api.chat("actor", name).replay()) == run["response"]
        if run["error"]:
            assert run["error"]["code"] == "crash_loop"
            continue
        cut = run["runId"] in player.interrupted
        shown = Counter(map(int, re.findall(r"<(\d+)>", json.dumps(run["parts"]))))
        for act in (act for act in walk(programs[name]) if act.kind in SHOWN):
            assert shown[act.number] in ((0, 1) if cut and act.final else (1,)), (name, act)
        assert cut or {card["status"] for card in cards_of(run)} <= {"done"}
