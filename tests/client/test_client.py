import asyncio
import subprocess
import sys

import pytest

from runwire import Agent, Approval, tool
from runwire.client import Client, Problem, events
from runwire.testing import HANG, Call, Harness, ScriptedModel
from tests.support.api import JWT_SECRET, token


async def echo(run):
    return f"{run.user.id}: {run.message}"


@tool(approval=Approval(editable=True))
def refund(amount: int) -> str:
    """Refund an order."""
    return f"Refunded {amount}"


async def code_of(call):
    with pytest.raises(Problem) as caught:
        await call
    return caught.value.code


def test_the_client_imports_nothing_of_the_server():
    code = "import sys, runwire.client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {name.split(".")[1] for name in loaded if name.startswith("runwire.")} == {"client", "protocol"}
    assert not {"fastapi", "pydantic", "uvicorn"} & set(loaded)


async def test_users_tokens_and_listings():
    async with Harness(echo, jwt_secret=JWT_SECRET) as harness:
        assert (await harness.session(id="s", user="李雷").ask("Hi")).response == "李雷: Hi"
        assert await code_of(harness.session(id="s", user="bob").snapshot()) == "not_found"
        assert await code_of(harness.session(user="").ask("Hi")) == "invalid_request"
        assert await code_of(harness.session(user="a\r\nb").ask("Hi")) == "invalid_request"

        async def fresh():
            return token("ann")

        async with Client(harness.url, fresh) as ann:
            await asyncio.gather(*(ann.session("echo", f"a{n}").ask("Hi") for n in range(52)))
            assert len({session.session_id async for session in ann.sessions("echo")}) == 52
        assert len([session async for session in harness.client.sessions("echo", everyone=True)]) == 53
        keys = iter(["wrong", harness.key])
        async with Client(harness.url, lambda: next(keys)) as changing:
            assert await code_of(changing.agents()) == "unauthorized"
            assert await changing.agents()


async def test_refusals_are_problems():
    async with Harness(Agent("a"), model=ScriptedModel(HANG), max_queued_runs=1) as harness:
        session = harness.session()
        assert await code_of(harness.session("nobody").ask("Hi")) == "unknown_agent"
        assert await code_of(harness.session(id="a b?#").ask("Hi")) == "invalid_request"
        assert await code_of(session.ask(" ")) == "invalid_request"
        assert await code_of(session.download("../snapshot")) == "invalid_request"
        await session.send("One", message_id="m")
        assert await code_of(session.send("Two", message_id="m")) == "message_conflict"
        assert await code_of(session.send("Two", when_busy="reject")) == "session_busy"
        assert await code_of(session.send("Two")) == "queue_full"
        with pytest.raises(TypeError, match="messageId"):
            await session.send("Two", messageId="m")


@pytest.mark.parametrize("url", ["localhost:8000", "http://", "http://a:secret@127.0.0.1", "http://[", ""])
def test_a_bad_url_is_refused(url):
    with pytest.raises(Problem, match="must be like"):
        Client(url)


async def test_cancelling():
    async with Harness(Agent("a"), model=ScriptedModel(["So far", HANG])) as harness:
        session = harness.session()
        assert await session.cancel(message_id="early") == []
        assert (await session.ask("Hi", message_id="early")).status == "cancelled"
        reply = await session.send("Hi")
        async for _ in reply.text():
            await reply.cancel()
        assert (reply.run.status, reply.run.response) == ("cancelled", "So far")


async def test_deleting_ends_a_reply():
    async with Harness(Agent("a"), model=ScriptedModel(HANG)) as harness:
        session = harness.session()
        reply = await session.send("Hi")
        await session.delete()
        await session.delete()
        assert await code_of(reply.result()) == "not_found"


async def test_a_pause_that_was_answered_already_is_passed_over():
    model = ScriptedModel([Call("refund", amount=n) for n in (1, 2, 3)], "Done")
    async with Harness(Agent("a", tools=[refund]), model=model) as harness:
        session = harness.session()
        reply = await session.send("Go")
        one, two, three = sorted(
            (await reply.result()).pending_approvals, key=lambda a: a.arguments["amount"]
        )
        assert len([found async for found in harness.client.approvals()]) == 3
        await session.approve(one)
        assert len((await session.result()).pending_approvals) == 2
        assert await code_of(session.approve(two, arguments={"amount": "x"})) == "invalid_arguments"
        await session.approve(two, arguments={"amount": 20})
        await session.reject(three, "Too much")
        assert await code_of(session.approve(three)) == "already_decided"
        assert (await reply.result()).response == "Done"
    results = " ".join(message.text for message in model.requests[-1].messages)
    assert all(text in results for text in ("Refunded 1", "Refunded 20", "Too much"))


async def test_a_message_that_answers_a_question_joins_that_run():
    async def greeter(run):
        await run.say("Hello, ")
        await run.say((await run.ask("Name?")).text)

    async with Harness(greeter) as harness:
        session = harness.session()
        await session.ask("Hi")
        reply = await session.send("Ann")
        assert [piece async for piece in reply.text()] == ["Ann"]
        assert reply.run.response == "Hello, Ann"


async def test_files_and_blobs(tmp_path):
    async def shouter(run):
        given = await run.ask("A file?", accept="text/*")
        content = await run.read(given.attachments[0])
        await run.artifact("loud.txt", content.upper())
        await run.card("big", "succeeded", result="x" * 300_000)
        return "y" * 300_000

    (tmp_path / "笔记 1.txt").write_text("quiet")
    async with Harness(shouter) as harness:
        session = harness.session()
        upload = await session.upload(b"\x00\xff", "raw.bin")
        assert await session.download(upload) == b"\x00\xff"
        run = await session.ask("Go", attachments=[upload, "data:text/plain,hi"])
        assert [file.size for file in run.attachments] == [2, 2]
        given = await session.answer(run.pending_input, attachments=[tmp_path / "笔记 1.txt"])
        assert (given.attachments[0].name, given.attachments[0].media_type) == ("笔记 1.txt", "text/plain")
        _, artifact, card, text = (await session.result()).parts
        assert await session.download(artifact.data) == b"QUIET"
        assert await session.blob(card.fields["result"]) == "x" * 300_000
        assert text.text == "y" * 300_000

        exported = [event async for event in session.trajectory()]
        following = session.trajectory(follow=True)
        assert [await anext(following) for _ in exported] == exported
        await following.aclose()
        assert exported[-2]["type"] == events.Complete.type
        assert exported[-2]["data"]["response"] == "y" * 300_000


@pytest.mark.parametrize(
    ("url", "sent"),
    [("http://localhost:1", True), ("http://[::1]:1", True), ("http://127.0.0.1.example.invalid", False)],
)
def test_the_key_file_is_only_for_loopback(tmp_path, monkeypatch, url, sent):
    monkeypatch.setenv("RUNWIRE_DATA_DIR", str(tmp_path))
    (tmp_path / "api-key").write_text("from-the-file")
    assert Client.from_env(url).session("a").transport.key == ("from-the-file" if sent else None)
    assert Client(url).session("a").transport.key is None
    monkeypatch.setenv("RUNWIRE_API_KEY", "from-the-environment")
    assert Client.from_env(url).session("a").transport.key == "from-the-environment"
