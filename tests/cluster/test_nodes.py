"""Any node serves any session."""

import asyncio

from runwire import Agent, agent, tool
from tests.support.api import Api, data_of, eventually, text_of
from tests.support.fake_model import HANG, Call
from tests.support.nginx import Nginx
from tests.support.services import reserve_port


def support(fake, ran):
    @tool(approval=True)
    async def refund(amount: int) -> str:
        """Refund an order."""
        ran.append(amount)
        return "Done."

    return Agent("support", model=fake.model(), tools=[refund])


async def hang(run):
    await run.say("Wait.")
    await asyncio.Event().wait()


async def test_behind_nginx_a_run_is_sent_streamed_approved_and_cancelled_on_different_nodes(
    serve, fake, http, tmp_path
):
    ran = []
    nodes = [await serve(support(fake, ran), lease_s=60) for _ in range(3)]
    fake.reply("Checking. ", Call("refund", {"amount": 5}))
    fake.reply("Refunded. " * 50, HANG)
    with Nginx(tmp_path / "nginx", [node.server.port for node in nodes]) as nginx:
        chat = Api(http, nginx.url, headers={"Accept-Encoding": "gzip"}).chat("support")
        await chat.send()
        async with chat.connect() as events:
            assert "content-encoding" not in events.response.headers
            approval = (await events.until("human_approval_required"))["data"]
            await events.until("agent_state", state="paused")
            assert (await chat.decide(approval)).status == 200
            # It arrives although the model hangs, so nothing on the way is buffering.
            await events.until("token")
            await chat.post("cancel")
            await fake.disconnected.wait()
            assert data_of(await events.rest(), "cancel")[0]["response"] == text_of(events.seen)
        assert (await chat.get("snapshot")).headers["content-encoding"] == "gzip"
        assert (await chat.api.get("/metrics")).status == 404
    port = {path.rpartition("/")[2]: port for path, port in nginx.served()}
    assert len({port["chat"], port["connect"], port["approve"]}) == 3
    assert port["cancel"] != port["approve"]
    assert ran == [5]


async def test_nginx_logs_no_ticket_when_a_node_is_down(http, tmp_path):
    with reserve_port() as down, Nginx(tmp_path, [down.getsockname()[1]] * 3) as nginx:
        assert (await Api(http, nginx.url).get("/v1/agents", ticket="hunter2")).status == 502
    assert "hunter2" not in "".join(log.read_text() for log in tmp_path.glob("*.log"))


async def test_one_message_and_one_approval_sent_to_every_node_at_once_count_once(serve, fake):
    ran = []
    chats = [(await serve(support(fake, ran), lease_s=60)).chat("support") for _ in range(3)] * 7
    fake.reply(Call("refund", {"amount": 5}))
    accepted = await asyncio.gather(*(chat.send(messageId="m") for chat in chats))
    assert len({answer["runId"] for answer in accepted}) == 1
    (approval,) = (await chats[0].settled())["pendingApprovals"]
    assert {answer.status for answer in await asyncio.gather(*(c.decide(approval) for c in chats))} == {200}
    replays = await asyncio.gather(*(chat.replay() for chat in chats[:3]))
    assert replays[0] == replays[1] == replays[2]
    assert ran == [5]


async def test_a_clean_shutdown_hands_over_without_waiting_for_the_lease(serve, fake):
    fake.reply("Half", HANG)
    fake.reply("Whole.")
    a, b = [await serve(support(fake, []), lease_s=3600) for _ in range(2)]
    await a.chat("support").send()
    async with b.chat("support").connect() as events:
        await events.until("token")
        await a.server.stop()
        assert text_of(await events.rest()) == "Whole."


async def test_a_node_takes_only_agents_that_it_has(serve):
    @agent(id="mine", recover=True)
    async def resumed(run):
        return "Resumed."

    first, other = (
        await serve(agent(id="mine", recover=True)(hang), lease_s=0.5),
        await serve(hang, lease_s=0.5),
    )
    await first.chat("mine").send()
    await first.server.stop(crash=True)
    # This run's lease ends later than that one's, so the other node has had its chance by then.
    doomed = await serve(hang, lease_s=0.5)
    await doomed.chat("hang").send()
    await doomed.server.stop(crash=True)
    assert (await other.chat("hang").settled())["error"]["code"] == "interrupted"
    assert (await (await serve(resumed)).chat("mine").settled())["response"] == "Resumed."


async def test_a_stream_on_another_node_counts_as_watching(serve):
    a, b = [await serve(hang, watch_timeout_s=1, lease_s=60) for _ in range(2)]
    await a.chat("hang").upload("first.txt", b"This creates the session.")
    async with b.chat("hang").connect(follow="true") as events:
        await a.chat("hang").send()
        await events.until("token")
        # A later run that nobody watches times out first.
        await a.chat("hang", "unwatched").send()
        await eventually(lambda: len(a.runtime.scheduler.running) == 1)
        assert (await b.chat("hang").get("run-status")).json["status"] == "running"
    await eventually(lambda: not a.runtime.scheduler.running)
    assert data_of(await b.chat("hang").replay(), "cancel")[0]["reason"] == "abandoned"
    assert (await b.chat("hang", "unwatched").settled())["error"]["code"] == "channel_timeout"


async def test_polling_another_node_counts_as_watching(serve):
    a, b = [await serve(hang, lease_s=60) for _ in range(2)]
    await a.chat("hang").send()
    (execution,) = a.runtime.scheduler.running.values()

    async def noticed():
        await b.chat("hang").get("run-status")
        return execution.ever_watched

    await eventually(noticed)


async def test_a_hang_up_cancels_only_when_no_node_has_a_watcher(serve):
    a, b = [await serve(hang, lease_s=60) for _ in range(2)]
    async with a.chat("hang").stream(onDisconnect="cancel") as first:
        await first.until("token")
        async with b.chat("hang").connect() as second:
            await second.until("token")
            ((log, execution),) = a.runtime.scheduler.running.items()
            first.response.close()
            await eventually(lambda: not a.runtime.presence.watched(log, 1))
            await a.runtime.intake.hung_up(execution.key, 1)
            assert not (await a.runtime.sessions.read(execution.key, "system")).active[0].cancel
    await eventually(lambda: not a.runtime.scheduler.running)
    assert data_of(await a.chat("hang").replay(), "cancel")[0]["reason"] == "disconnected"


async def test_deleting_on_one_node_ends_the_run_and_the_streams_on_others(serve):
    a, b, c = [await serve(hang, lease_s=60) for _ in range(3)]
    await a.chat("hang").send()
    async with b.chat("hang").connect(follow="true") as events:
        await events.until("token")
        assert (await c.request("DELETE", "/v1/agents/hang/sessions/s")).status == 204
        await events.rest()
    await eventually(lambda: not a.runtime.scheduler.running)
    assert (await b.chat("hang").get("snapshot")).status == 404
