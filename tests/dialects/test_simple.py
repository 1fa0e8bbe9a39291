import asyncio
import json
from contextlib import asynccontextmanager

from tests.dialects.support import images_seen, png_url
from tests.support.fake_model import DROP, HANG, Call, HttpError, Think

STREAM = "/api/v1/agent/stream"


class Frames:
    def __init__(self, response):
        self.response, self.seen, self.last_id = response, [], None

    async def until(self, wanted=None):
        """Read up to an event and give its data, or with no name, read to the end and give all."""
        while frame := (await self.response.content.readuntil(b"\n\n")).decode().strip():
            fields = dict(line.split(": ", 1) for line in frame.splitlines())
            self.last_id = fields.get("id", self.last_id)
            self.seen.append((fields["event"], json.loads(fields["data"])))
            if fields["event"] == wanted:
                return self.seen[-1][1]
        assert wanted is None, self.seen
        return self.seen

    @property
    def answer(self):
        return "".join(data["delta"] for _, data in self.seen if data.get("kind") == "answer")


@asynccontextmanager
async def frames(api, method, **options):
    async with api.open(method, STREAM, **options) as response:
        assert response.status == 200, await response.text()
        yield Frames(response)
        response.close()


def ask(api, **more):
    return frames(api, "POST", json={"session_id": "s", "user_prompt": "Hi", **more})


def resume(api, last_id=None):
    headers = {"Last-Event-ID": last_id} if last_id else {}
    return frames(api, "GET", params={"session_id": "s"}, headers=headers)


async def test_a_run_with_an_image_thinking_and_a_tool(api, fake):
    fake.reply(Think("Hm."), Call("stock", {"item": "tea"}))
    fake.reply("Three\u2028left.")
    async with ask(api, image_url=png_url(), agent_id="shop") as stream:
        *events, (last, finish) = await stream.until()
    assert events == [
        ("agent_thought", {"delta": "Hm.", "kind": "thinking"}),
        ("tool_start", {"tool_name": "stock", "input": {"item": "tea"}}),
        ("tool_result", {"tool_name": "stock", "status": "success", "output": {"left": 3}}),
        ("agent_thought", {"delta": "Three\u2028left.", "kind": "answer"}),
    ]
    assert finish.pop("total_latency_seconds") >= 0
    assert (last, finish) == ("agent_finish", {"final_answer": "Three\u2028left.", "status": "success"})
    assert images_seen(fake) == 1


async def test_the_stream_stays_open_for_an_approval_that_only_its_owner_gives(api, fake, done):
    fake.reply(Call("refund", {"amount": 5}))
    ann, bob = api.as_user("ann"), api.as_user("bob")
    async with ask(ann) as stream:
        asked = await stream.until("human_approval_required")
        assert (asked["tool_name"], asked["input"]) == ("refund", {"amount": 5})
        body = {"session_id": "s", "approval_id": asked["approval_id"], "decision": "approve"}
        for refused in (
            await bob.request("POST", "/api/v1/agent/action/approve", json=body),
            await bob.get(STREAM, session_id="s"),
            await bob.request("POST", STREAM, json={"session_id": "s", "user_prompt": "Hi"}),
        ):
            assert refused.problem == (404, "not_found")
        assert (await ann.request("POST", "/api/v1/agent/action/approve", json=body)).status == 200
        assert (await stream.until("tool_result"))["output"] == "Refunded."
        assert (await stream.until("agent_finish"))["final_answer"] == "OK"
    assert done == [5]


async def test_resuming_with_and_without_a_cursor(api, fake):
    gate = asyncio.Event()
    fake.reply("One", gate, " two")
    async with ask(api) as first:
        await first.until("agent_thought")
    async with resume(api, first.last_id) as rest, resume(api) as whole:
        gate.set()
        await asyncio.gather(rest.until(), whole.until())
    assert (rest.answer, whole.answer) == (" two", "One two")
    after = {"params": {"session_id": "s"}, "headers": {"Last-Event-ID": rest.last_id}}
    assert (await api.request("GET", STREAM, **after)).status == 204
    await api.chat("shop").ask()
    async with resume(api, rest.last_id) as later:
        assert (await later.until("agent_finish"))["final_answer"] == "OK"


async def test_failure_cancel_and_shutdown_each_end_with_an_event(api, fake):
    fake.reply(HttpError(400))
    async with ask(api) as stream:
        assert (await stream.until("agent_error"))["code"] == 502
    fake.reply("Half", HANG)
    async with ask(api) as stream:
        await stream.until("agent_thought")
        await api.chat("shop").post("cancel")
        finish = await stream.until("agent_finish")
        assert (finish["status"], finish["final_answer"]) == ("cancelled", "Half")
    fake.reply("Half", HANG)
    async with ask(api) as stream:
        await stream.until("agent_thought")
        api.runtime.drain()
        assert (await stream.until("agent_error"))["code"] == 503


async def test_a_retraction_ends_the_stream_and_a_replay_has_only_the_good_answer(api, fake):
    gate = asyncio.Event()
    fake.reply("Wrong", gate, DROP)
    fake.reply("Right")
    async with ask(api) as stream:
        await stream.until("agent_thought")
        gate.set()
        assert [name for name, _ in await stream.until()] == ["agent_thought", "agent_error"]
    assert (await api.chat("shop").settled())["response"] == "Right"
    async with resume(api, stream.last_id) as again, resume(api) as replay:
        assert [name for name, _ in await again.until()] == ["agent_error"]
        await replay.until("agent_finish")
    assert replay.answer == "Right"
