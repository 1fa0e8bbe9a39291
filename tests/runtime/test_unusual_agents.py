"""Agents that do what the manual does not show, and must still come to a good end."""

import asyncio
import sys

import anyio.from_thread
import pydantic
import pytest

from runwire import RunError, current_run
from runwire.protocol.events import Hit
from tests.runtime.test_steps import approved
from tests.support.api import data_of


@pytest.mark.parametrize(
    ("act", "named"),
    [
        (lambda run: run.rag("docs", "q", [Hit("a", float("nan"), "")], 1), "score"),
        (lambda run: run.rag("docs", "q", [Hit(7, 1, "")], 1), "source"),
        (lambda run: run.reference("Title", source=7), "source"),
        (lambda run: run.ask(None), "prompt"),
        (lambda run: run.approve("send", reason=["a", "b"]), "reason"),
        (lambda run: run.card("order", {"id": 1}), "status"),
    ],
)
async def test_a_value_that_could_not_be_read_back_fails_only_its_run(serve, act, named):
    async def careless(run):
        await act(run)

    chat = (await serve(careless)).chat("careless")
    run = await chat.ask()
    assert (run["status"], run["error"]["code"]) == ("failed", "invalid_output")
    assert named in run["error"]["message"]


async def test_a_finish_reason_of_none_is_a_stop(serve):
    async def relay(run):
        run.finish_reason = None

    assert (await (await serve(relay)).chat("relay").ask())["finishReason"] == "stop"


async def test_an_exception_that_cannot_be_printed_fails_its_run(serve):
    class Odd(Exception):
        def __str__(self):
            return 404

    async def odd(run):
        raise Odd

    run = await (await serve(odd)).chat("odd").ask()
    assert run["error"]["message"] == "The agent failed with Odd."


async def test_an_error_for_the_user_keeps_its_links_but_no_secret(serve, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "sk-0123456789")

    async def tells(run):
        raise RunError("Could not get https://shop.example/?order=1&key=sk-0123456789")

    run = await (await serve(tells)).chat("tells").ask()
    assert run["error"]["message"] == "Could not get https://shop.example/?order=1&key=***"


async def test_a_step_that_exits_in_a_task_fails_only_its_run(serve):
    async def exits(run):
        await asyncio.gather(run.step("parse", sys.exit, 2))

    assert (await (await serve(exits)).chat("exits").ask())["status"] == "failed"


async def test_a_step_that_fails_beside_a_question_is_heard_of_before_any_pause(serve):
    asked = asyncio.Event()

    async def fails():
        await asked.wait()
        raise ValueError

    async def both():
        await asyncio.gather(current_run().approve("first"), current_run().step("check", fails))

    async def careful(run):
        try:
            await run.step("both", both, repeatable=True)
        except ValueError:
            await run.approve("second")

    chat = (await serve(careful)).chat("careful")
    async with chat.stream() as events:
        await events.until("human_approval_required")
        asked.set()
        await events.rest()
    run = await chat.settled()
    assert [approval["tool"] for approval in run["pendingApprovals"]] == ["second"]
    assert (await approved(chat, run))["status"] == "completed"


async def test_a_question_that_the_agent_gave_up_on_is_withdrawn(serve):
    asked, finish = asyncio.Event(), asyncio.Event()

    async def impatient(run):
        if run.version == 1:
            question = asyncio.create_task(run.ask("Which?"))
            await run.step("look", asked.wait)
            question.cancel()
            await run.step("work", finish.wait)
        return run.message

    chat = (await serve(impatient)).chat("impatient")
    async with chat.stream() as events:
        await events.until("human_input_required")
        asked.set()
        await events.until("human_input_received", expired=True)
        assert (await chat.send("Next"))["runVersion"] == 2
        finish.set()
    assert [data["response"] for data in data_of(await chat.replay(), "complete")] == ["Hi", "Next"]


async def test_what_a_sync_step_says_from_its_thread_survives_a_pause(serve):
    def speak():
        anyio.from_thread.run(current_run().say, "Hello")

    async def threaded(run):
        await asyncio.gather(run.step("speak", speak), run.approve("go"))

    chat = (await serve(threaded)).chat("threaded")
    assert (await approved(chat, await chat.ask()))["response"] == "Hello"


async def test_except_clauses_go_the_same_way_for_groups_and_validation_errors(serve):
    async def missing():
        raise KeyError("a")

    async def group():
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(missing())

    seen = []

    async def catches(run):
        try:
            await run.step("group", group)
        except* KeyError as errors:
            seen.append(repr(errors.exceptions))
        try:
            await run.step("parse", pydantic.TypeAdapter(list[int]).validate_python, ["x"])
        except pydantic.ValidationError as error:
            seen.append(str(error))
            seen.append([(fault["type"], fault["loc"], fault["msg"]) for fault in error.errors()])
        await run.approve("go")

    chat = (await serve(catches)).chat("catches")
    assert (await approved(chat, await chat.ask()))["status"] == "completed"
    assert seen[:3] == seen[3:]
