"""Sending messages, in all three forms, and what happens when they meet."""

import asyncio

import pytest

from runwire import Hit, RunError
from tests.support.api import data_of, text_of


async def echo(run):
    for word in run.message.split(" "):
        await run.say(word + " ")


def gated():
    """An agent that says its message, and finishes when the test lets it."""
    gate = asyncio.Event()

    async def slow(run):
        await run.say(run.message)
        await gate.wait()
        await run.say("!")

    return slow, gate


async def test_the_three_forms_give_the_same_answer(serve):
    chat = (await serve(echo)).chat("echo")
    async with chat.stream("a b") as events:
        streamed = await events.rest()
    assert [event["type"] for event in streamed[:3]] == ["user_message", "agent_state", "agent_state"]
    assert events.response.headers["runwire-run-id"] == streamed[0]["runId"]

    accepted = await chat.send("a b", messageId="m2")
    assert (accepted["messageId"], accepted["runVersion"]) == ("m2", 2)
    connected = await chat.replay(afterSequence=accepted["afterSequence"])
    assert {event["runId"] for event in connected} == {accepted["runId"]}

    run = await chat.ask("a b")
    assert text_of(streamed) == text_of(connected) == run["response"] == "a b "
    assert run == (await chat.snapshot())["runs"][-1]
    status = (await chat.get("run-status", runId=accepted["runId"])).json
    assert (status["runVersion"], status["status"]) == (2, "completed")
    assert (await chat.get("run-status")).json["runVersion"] == 3


@pytest.mark.parametrize(("flush_ms", "texts"), [(5000, ["a ", "b c d "]), (0, ["a ", "b ", "c ", "d "])])
async def test_the_first_token_goes_alone_and_the_rest_are_merged(serve, flush_ms, texts):
    chat = (await serve(echo, flush_ms=flush_ms)).chat("echo")
    await chat.ask("a b c d")
    assert [data["text"] for data in data_of(await chat.replay(), "token")] == texts


async def test_every_visible_type_can_be_emitted(serve):
    async def show(run):
        await run.think("Hm.")
        await run.say("Wrong.")
        await run.retract()
        card = await run.card("weather", city="Oslo", type="rain")
        await card.update("succeeded", degrees=4)
        await run.rag("docs", "rain", [Hit("a.md", 0.5, "It rains.")], 0.5)
        await run.reference("Forecast", url="https://example.com/")
        await run.artifact("a.txt", "wet")
        await run.step("count", len, "abc", action="count", intent="to know")
        return f"{run.metadata['unit']} for {run.user.id}"

    chat = (await serve(show)).as_user("ann").chat("show")
    run = await chat.ask(metadata={"unit": "°C"})
    assert [part["type"] for part in run["parts"]] == ["card", "rag", "reference", "artifact", "text"]
    assert run["parts"][0]["fields"] == {"city": "Oslo", "type": "rain", "degrees": 4}
    assert run["response"] == "°C for ann"
    assert (await chat.get(f"files/{run['parts'][3]['data']['fileId']}")).body == b"wet"
    nodes = data_of(await chat.replay(), "node")
    assert [(node["phase"], node["intent"]) for node in nodes] == [
        ("started", "to know"),
        ("completed", "to know"),
    ]


async def test_the_same_message_id_joins_the_first_run(serve):
    slow, gate = gated()
    chat = (await serve(slow)).chat("slow")
    sent = await asyncio.gather(*(chat.send("one", messageId="m") for _ in range(20)))
    assert all(accepted == sent[0] for accepted in sent)
    gate.set()
    assert (await chat.ask("one", messageId="m"))["response"] == "one!"
    async with chat.stream("one", messageId="m") as events:
        assert text_of(await events.rest()) == "one!"
    assert (await chat.post("chat", message="two", messageId="m")).problem == (409, "message_conflict")
    assert len((await chat.snapshot())["runs"]) == 1


async def test_queued_messages_run_in_order_and_see_earlier_answers(serve):
    gate = asyncio.Event()

    async def count(run):
        await gate.wait()
        return "/".join(message.text for message in await run.history()) or "none"

    chat = (await serve(count)).chat("count")
    for message in "ab":
        await chat.send(message)
    assert (await chat.get("run-status")).json["status"] == "queued"
    gate.set()
    assert [data["response"] for data in data_of(await chat.replay(), "complete")] == ["none", "a/none"]


async def test_when_busy_rejects_interrupts_and_has_a_limit(serve):
    slow, gate = gated()
    chat = (await serve(slow, max_queued_runs=2)).chat("slow")
    async with chat.stream("one") as first:
        await first.until("token")
        assert (await chat.post("chat", message="x", whenBusy="reject")).problem == (409, "session_busy")
        await chat.send("two")
        assert (await chat.post("chat", message="x")).problem == (429, "queue_full")
        await chat.send("three", whenBusy="interrupt")
        assert (await first.until("cancel"))["data"]["reason"] == "interrupted"
    gate.set()
    await chat.replay()
    runs = [(run["status"], run["response"]) for run in (await chat.snapshot())["runs"]]
    assert runs == [("cancelled", "one"), ("cancelled", ""), ("completed", "three!")]


async def test_runs_past_the_limit_wait_for_a_place(serve):
    slow, gate = gated()
    api = await serve(slow, max_running_runs=1)
    for name in "abc":
        await api.chat("slow", name).send(name)
    assert (await api.chat("slow", "c").get("run-status")).json["status"] == "queued"
    gate.set()
    assert [text_of(await api.chat("slow", name).replay()) for name in "abc"] == ["a!", "b!", "c!"]


async def test_cancel_names_one_run_and_is_harmless_twice(serve):
    slow, gate = gated()
    chat = (await serve(slow)).chat("slow")
    await chat.send("one")
    second = await chat.send("two")
    await chat.send("three", messageId="m3")
    assert (await chat.post("cancel", runId=second["runId"])).json == {"runIds": [second["runId"]]}
    assert (await chat.post("cancel", runId=second["runId"])).json == {"runIds": []}
    await chat.post("cancel", messageId="m3")
    assert (await chat.post("cancel", runId="run1_other")).problem == (404, "not_found")
    gate.set()
    await chat.replay()
    assert [run["status"] for run in (await chat.snapshot())["runs"]] == [
        "completed",
        "cancelled",
        "cancelled",
    ]


async def test_a_cancel_that_overtakes_its_message_still_stops_it(serve):
    called = []

    async def work(run):
        called.append(run.message)

    chat = (await serve(work)).chat("work")
    assert (await chat.post("cancel", messageId="early")).status == 200
    assert (await chat.ask("stopped", messageId="early"))["status"] == "cancelled"
    assert (await chat.ask("fine"))["status"] == "completed"
    assert called == ["fine"]


@pytest.mark.parametrize(
    ("error", "code", "message"),
    [
        (ValueError("password=hunter2"), "agent_error", "The agent failed with ValueError."),
        (SystemExit(1), "agent_error", "The agent failed with SystemExit."),
        (asyncio.CancelledError(), "agent_error", "The agent failed with CancelledError."),
        (RunError("No stock.", code="sold_out"), "sold_out", "No stock."),
    ],
)
async def test_an_agent_that_raises_fails_only_its_own_run(serve, error, code, message):
    async def fragile(run):
        await run.say("So far")
        if run.message == "break":
            raise error

    chat = (await serve(fragile)).chat("fragile")
    run = await chat.ask("break")
    assert (run["status"], run["response"]) == ("failed", "So far")
    assert (run["error"]["code"], run["error"]["message"]) == (code, message)
    assert (await chat.ask("go on"))["status"] == "completed"


async def test_an_agent_that_hangs_or_never_stops_talking_is_stopped(serve):
    release = asyncio.Event()

    async def hang(run):
        while not release.is_set():
            try:
                await release.wait()
            except asyncio.CancelledError:
                continue

    async def babble(run):
        while True:
            await run.say("word ")

    api = await serve(hang, babble, run_timeout_s=0.4, max_answer_chars=1000)
    assert (await api.chat("hang").ask())["error"]["code"] == "run_timeout"
    release.set()
    run = await api.chat("babble").ask()
    assert (run["error"]["code"], len(run["response"])) == ("answer_too_long", 1000)


async def test_awkward_text_arrives_intact(serve):
    text = "a\u2028b\u2029c\x85d\re\n\ndata: f\0g 中文 😀"

    async def parrot(run):
        for piece in (run.message, "\ud83d", "\ude00", "\ud800"):
            await run.say(piece)

    chat = (await serve(parrot, flush_ms=0)).chat("parrot")
    async with chat.stream(text + "\udc00", metadata={"\ud800": 1}) as events:
        assert text_of(await events.rest()) == text + "\ufffd😀\ufffd"
    assert (
        text_of(await chat.trajectory())
        == (await chat.snapshot())["runs"][0]["response"]
        == text_of(events.seen)
    )


BAD_REQUESTS = [
    ({"data": '{"message": '}, 400, "malformed_request", "not valid JSON"),
    ({"data": b'{"message": "\xff"}'}, 400, "malformed_request", "not valid JSON"),
    ({"data": '{"message": "a", "metadata": {"n": NaN}}'}, 400, "malformed_request", "NaN"),
    ({"data": '{"message": "a", "metadata": {"n": 1e999}}'}, 400, "malformed_request", "out of range"),
    (
        {"data": '{"message": "a", "metadata": {"n": ' + "[" * 70 + "]" * 70 + "}}"},
        413,
        "too_large",
        "nested",
    ),
    ({"data": "[" * 9000}, 413, "too_large", "nested"),
    (
        {"data": '{"message": "a"}', "headers": {"content-type": "text/plain"}},
        422,
        "invalid_request",
        "Content-Type",
    ),
    ({"data": "[]"}, 422, "invalid_request", "body"),
    ({"json": {"message": " "}}, 422, "invalid_request", "empty"),
    ({"json": {"message": 5}}, 422, "invalid_request", "message"),
    ({"json": {"message": "a", "message_id": "m"}}, 422, "invalid_request", "message_id"),
    ({"json": {"message": "a", "whenBusy": "wait"}}, 422, "invalid_request", "whenBusy"),
    ({"json": {"message": "a", "attachments": [{"fileId": "nope"}]}}, 404, "not_found", "session"),
    (
        {"json": {"message": "a", "attachments": [{"url": "data:;base64,?"}]}},
        422,
        "invalid_request",
        "Base64",
    ),
    ({"json": {"message": "a" * 1001}}, 413, "too_large", "RUNWIRE_MAX_MESSAGE_CHARS"),
    ({"json": {"message": "a" * 20_000}}, 413, "too_large", "RUNWIRE_MAX_BODY_BYTES"),
    ({"json": {"message": "a" * 20_000}, "chunked": True}, 413, "too_large", "RUNWIRE_MAX_BODY_BYTES"),
    ({"json": {"message": "a"}, "params": {"sse": "maybe"}}, 422, "invalid_request", "sse"),
]


async def test_bad_requests_name_their_cause_and_store_nothing(serve):
    api = await serve(echo, max_body_bytes=10_000, max_message_chars=1000)
    chat = api.chat("echo")
    for options, status, code, cause in BAD_REQUESTS:
        options = {"headers": {"content-type": "application/json"}} | options
        answer = await api.request("POST", f"{chat.path}/chat", **options)
        assert answer.problem == (status, code), options
        assert cause in answer.json["detail"]
    assert (await api.chat("nobody").post("chat", message="a")).problem == (404, "unknown_agent")
    assert (await api.chat("echo", "a b").post("chat", message="a")).problem == (422, "invalid_request")
    assert (await api.get("/nowhere")).problem == (404, "not_found")
    assert (await chat.get("chat")).problem == (405, "method_not_allowed")
    assert (await api.get("/v1/agents/echo/sessions")).json["sessions"] == []
