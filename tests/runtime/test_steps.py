"""Steps, and calling an agent again: nothing is done twice, and nothing is said twice."""

import asyncio
import datetime
import decimal
import random
from collections import Counter
from dataclasses import dataclass

import msgspec
import pydantic
import pytest

from runwire import StepUnknown, agent, current_run
from tests.support.api import cards_of, data_of, text_of


async def approved(chat, run):
    """Approve whatever the run asks, until it ends."""
    while run["status"] == "paused":
        assert (await chat.decide(run["pendingApprovals"][0])).status == 200
        run = await chat.settled()
    return run


@dataclass
class Row:
    day: datetime.date
    amount: decimal.Decimal


class Receipt(pydantic.BaseModel):
    image: bytes
    total_due: float = pydantic.Field(alias="totalDue")


class Point(msgspec.Struct):
    x: int


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        (list[Row], [Row(datetime.date(2027, 1, 2), decimal.Decimal("1.10"))]),
        (Receipt, Receipt(image=b"png", totalDue=2)),
        (Point | None, Point(1)),
        (tuple[bytes, set[int], dict[int, str]], (b"\xff\0", {1, 2}, {3: "a"})),
        ("list[Point]", [Point(2)]),
        (None, None),
    ],
)
async def test_results_come_back_with_their_declared_types(serve, declared, value):
    results, calls = [], []

    def load() -> declared:
        calls.append(current_run().idempotency_key)
        return value

    async def typed(run):
        results.append(await run.step("load", load))
        await run.approve("go")

    chat = (await serve(typed)).chat("typed")
    assert (await approved(chat, await chat.ask()))["status"] == "completed"
    assert (results, len(calls)) == ([value, value], 1)


def password() -> pydantic.SecretStr:
    return pydantic.SecretStr("would come back as asterisks")


@pytest.mark.parametrize("function", [object, password])
async def test_a_result_that_cannot_be_stored_is_named(serve, function):
    async def careless(run):
        await run.step("connect", function)

    error = (await (await serve(careless)).chat("careless").ask())["error"]
    assert error["code"] == "step_result"
    assert "'connect'" in error["message"]


async def test_an_exception_replays_as_itself(serve):
    caught = []

    class Declined(Exception):
        def __init__(self, *, code):
            super().__init__(f"declined with {code}")
            self.code = code

    def charge():
        raise Declined(code=51)

    async def shop(run):
        try:
            await run.step("charge", charge)
        except Declined as error:
            caught.append((str(error), error.code))
        await run.approve("go")

    chat = (await serve(shop)).chat("shop")
    await approved(chat, await chat.ask())
    assert caught == [("declined with 51", 51)] * 2


async def test_concurrent_branches_each_replay_their_own_results(serve):
    """The branches take the same steps with the same arguments, in a new order on every attempt."""
    chance, issued, attempts = random.Random(1), iter(range(1000)), []

    async def ticket():
        number = next(issued)
        await asyncio.sleep(chance.random() / 200)
        if number % 3 == 0:
            raise LookupError(number)
        return number

    async def branch(run):
        got = []
        for _ in range(3):
            await asyncio.sleep(chance.random() / 200)
            got += map(repr, await asyncio.gather(run.step("ticket", ticket), return_exceptions=True))
        return got

    async def fan(run):
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(branch(run)) for _ in range(6)]
        attempts.append([task.result() for task in tasks])
        for _ in range(3):
            await run.approve("go")

    chat = (await serve(fan)).chat("fan")
    assert (await approved(chat, await chat.ask()))["status"] == "completed"
    assert attempts == [attempts[0]] * 4
    assert next(issued) == 18


async def test_output_around_pauses_and_branches_is_said_once_and_never_retracted(serve):
    async def child(run, name):
        await run.say(f"<{name}")
        await run.step("work", asyncio.sleep, 0.01)
        await run.say(f"{name}>")

    async def talker(run):
        card = await run.card("job")
        await run.say("start ")
        task = asyncio.create_task(child(run, "a"))
        await run.say("between ")
        await asyncio.gather(task, child(run, "b"), run.approve("first"))
        await run.say(" middle")
        await run.approve("second")
        await card.update("succeeded", note="done")
        await run.say(" end")

    chat = (await serve(talker)).chat("talker")
    run = await approved(chat, await chat.ask())
    assert run["response"] in (f"start between <a<b{ends} middle end" for ends in ("a>b>", "b>a>"))
    assert cards_of(run) == [{"status": "succeeded", "note": "done"}]
    assert not data_of(await chat.replay(), "retract")


async def test_a_pause_waits_for_other_branches_and_cannot_be_swallowed(serve):
    gate, done = asyncio.Event(), []

    async def slow(run):
        await gate.wait()
        await run.step("slow", done.append, "slow")

    async def stubborn(run):
        try:
            await asyncio.gather(run.approve("go"), slow(run))
        except Exception:
            done.append("swallowed")
        finally:
            await run.step("after", done.append, "after")

    api = await serve(stubborn)
    chat = api.chat("stubborn")
    async with chat.stream() as events:
        await events.until("human_approval_required")
        assert (await chat.get("run-status")).json["status"] == "running"
        gate.set()
        await events.rest()
    assert done == ["slow"]
    assert (await approved(chat, await chat.settled()))["status"] == "completed"
    assert done == ["slow", "after"]


async def test_a_decision_that_comes_before_the_pause_is_not_missed(serve):
    async def eager(run):
        await asyncio.gather(run.approve("go"), asyncio.sleep(random.Random(run.session_id).random() / 20))
        return "went"

    api = await serve(eager)

    async def client(number):
        chat = api.chat("eager", f"s{number}")
        await chat.send()
        async with chat.connect() as events:
            await chat.decide((await events.until("human_approval_required"))["data"])
            return text_of(await events.rest())

    assert await asyncio.gather(*map(client, range(40))) == ["went"] * 40


@pytest.mark.parametrize("change", ["arguments", "name", "skipped"])
async def test_a_replay_that_differs_fails_instead_of_running_anything(serve, change):
    calls = []

    async def fickle(run):
        again = bool(calls)
        if again and change == "skipped":
            return
        try:
            name = "other" if again and change == "name" else "pay"
            await run.step(name, calls.append, 2 if again and change == "arguments" else 1)
        except Exception:
            await run.step("fallback", calls.append, 3)
        await run.approve("go")

    chat = (await serve(fickle)).chat("fickle")
    assert (await approved(chat, await chat.ask()))["error"]["code"] == "replay_mismatch"
    assert calls == [1]


async def test_a_step_that_moved_to_another_branch_is_not_run_again(serve, monkeypatch):
    monkeypatch.setattr("runwire.runtime.steps._TWIN_WAIT_S", 0.05)
    calls = []

    async def moved(run):
        step = run.step("pay", calls.append, 1)
        await (step if calls else asyncio.create_task(step))
        await run.approve("go")

    chat = (await serve(moved)).chat("moved")
    assert (await approved(chat, await chat.ask()))["error"]["code"] == "replay_mismatch"
    assert calls == [1]


async def test_a_step_that_timed_out_times_out_again_without_running(serve):
    calls = []

    async def hang():
        calls.append(1)
        await asyncio.Event().wait()

    async def hasty(run):
        try:
            await asyncio.wait_for(run.step("hang", hang, repeatable=True), 0.05)
        except TimeoutError:
            await run.approve("go on")
            return "timed out"

    chat = (await serve(hasty)).chat("hasty")
    assert (await approved(chat, await chat.ask()))["response"] == "timed out"
    assert calls == [1]


async def test_only_a_repeatable_step_may_pause(serve):
    calls = Counter()

    async def nested(run):
        async def outer():
            await run.step("inner", calls.update, ["inner"])
            return (await run.approve("go")).approved

        return str(await run.step("outer", outer, repeatable=run.message == "yes"))

    chat = (await serve(nested)).chat("nested")
    assert (await approved(chat, await chat.ask("yes")))["response"] == "True"
    assert calls == {"inner": 1}
    assert (await chat.ask("no"))["error"]["code"] == "pause_in_step"


class Trap:
    """Holds whoever first comes by, so that the test can crash the server there."""

    def __init__(self):
        self.sprung = asyncio.Event()

    async def __call__(self):
        if not self.sprung.is_set():
            self.sprung.set()
            await asyncio.Event().wait()


async def crash_after(api, chat, type_, **data):
    async with chat.stream() as events:
        await events.until(type_, **data)
    await api.restart(crash=True)
    replayed = await chat.replay()
    assert replayed[: len(events.seen)] == events.seen
    return replayed


async def test_recovery_redoes_what_came_after_the_last_step(serve):
    trap, calls = Trap(), []

    @agent(recover=True)
    async def writer(run):
        await run.say("one ")
        await run.step("save", calls.append, 1)
        await run.say("two ")
        await trap()
        await run.say("three")

    api = await serve(writer)
    events = await crash_after(api, api.chat("writer"), "token", text="two ")
    assert text_of(events) == data_of(events, "complete")[0]["response"] == "one two three"
    assert {"state": "resumed", "reason": "recovered"} in data_of(events, "agent_state")
    assert (len(data_of(events, "retract")), calls) == (1, [1])


@pytest.mark.parametrize("repeatable", [True, False])
async def test_an_interrupted_step_is_redone_only_if_repeatable(serve, repeatable):
    trap, keys = Trap(), []

    async def work(run):
        keys.append(run.idempotency_key)
        await run.say("working ")
        await trap()

    @agent(recover=True)
    async def worker(run):
        try:
            await run.step("work", work, run, repeatable=repeatable)
        except StepUnknown:
            return "unknown"
        return "done"

    api = await serve(worker)
    events = await crash_after(api, api.chat("worker"), "token")
    assert text_of(events) == ("working done" if repeatable else "working unknown")
    assert keys == keys[:1] * (2 if repeatable else 1)


async def test_a_plain_function_is_not_called_again_and_its_queue_goes_on(serve):
    trap = Trap()

    async def plain(run):
        await run.say(run.message)
        await trap()

    api = await serve(plain)
    chat = api.chat("plain")
    async with chat.stream("first") as events:
        await events.until("token")
        await chat.send("second")
    await api.restart(crash=True)
    await chat.replay()
    first, second = (await chat.snapshot())["runs"]
    assert (first["error"]["code"], first["response"]) == ("interrupted", "first")
    assert (second["status"], second["response"]) == ("completed", "second")


async def test_three_crashes_without_progress_fail_a_run_and_clean_stops_do_not_count(serve):
    entered = asyncio.Queue()

    @agent(recover=True)
    async def doomed(run):
        entered.put_nowait(1)
        await asyncio.Event().wait()

    api = await serve(doomed)
    await api.chat("doomed").send(onDisconnect="continue")
    for crash in (True, False, False, False, True, True):
        await entered.get()
        await api.restart(crash=crash)
    assert (await api.chat("doomed").settled())["error"]["code"] == "crash_loop"
    assert entered.empty()


async def test_a_clean_stop_lets_a_step_finish_and_hands_the_run_on(serve):
    began, gate, calls = asyncio.Event(), asyncio.Event(), []

    async def pay(name):
        began.set()
        await gate.wait()
        calls.append(name)

    @agent(recover=True)
    async def payer(run):
        await run.step("pay", pay, "first")
        await run.step("pay", pay, "second")
        return "paid"

    api = await serve(payer, drain_s=60)
    chat = api.chat("payer")
    await chat.send()
    await began.wait()
    draining = api.runtime.drain()
    assert (await api.chat("payer", "late").post("chat", message="Hi")).problem == (503, "unavailable")
    gate.set()
    await draining
    assert calls == ["first"]
    await api.restart()
    assert (await chat.settled())["response"] == "paid"
    assert calls == ["first", "second"]


async def test_an_agents_own_tool_card_is_unknown_when_its_run_is_cut_short(serve):
    async def payer(run):
        await run.card("toolCall", name="pay")
        await run.step("pay", asyncio.Event().wait)

    api = await serve(payer)
    events = await crash_after(api, api.chat("payer"), "node")
    assert data_of(events, "structured_block")[-1]["status"] == "unknown"


async def test_text_said_while_a_grandchild_task_waits_is_not_said_twice(serve):
    async def spawner(run):
        gate = asyncio.Event()

        async def grandchild():
            await gate.wait()
            await run.approve("go")

        async def child():
            return asyncio.create_task(grandchild())

        await run.say("before ")
        task = await asyncio.create_task(child())
        await run.say("after")
        gate.set()
        await task

    chat = (await serve(spawner)).chat("spawner")
    assert (await approved(chat, await chat.ask()))["response"] == "before after"
