"""One caller's flood is refused by name, and others are still served."""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack

from tests.support.api import eventually


async def worker(run):
    if run.message == "hang":
        await asyncio.Event().wait()
    return "Done."


async def flood(api, sessions):
    sends = (
        api.chat("worker", name).post("chat?sse=async", message="hang", messageId="m") for name in sessions
    )
    return await asyncio.gather(*sends)


async def test_a_tenants_flood_leaves_room_for_another(serve):
    api = await serve(worker, max_running_runs=12, max_runs_per_tenant=10, max_runs_per_user=6)
    ann, bob = (api.as_user(name, tenant="noisy") for name in ("ann", "bob"))
    for caller, name, accepted, limit in ((ann, "a", 6, "PER_USER"), (bob, "b", 4, "PER_TENANT")):
        answers = await flood(caller, [f"{name}{n}" for n in range(30)])
        assert Counter(answer.status for answer in answers) == {202: accepted, 429: 30 - accepted}
        assert all(limit in answer.json["detail"] for answer in answers if answer.status == 429)
    assert (await api.as_user("cy", tenant="quiet").chat("worker").ask())["response"] == "Done."

    mine = [s["sessionId"] for s in (await ann.get("/v1/agents/worker/sessions")).json["sessions"]]
    assert [answer.status for answer in await flood(ann, mine)] == [202] * 6
    await ann.chat("worker", mine[0]).post("cancel")
    await eventually(lambda: len(api.runtime.scheduler.running) == 9)
    assert (await ann.chat("worker", "new").ask())["response"] == "Done."


async def test_open_streams_are_counted_until_they_close(serve):
    api = await serve(worker, max_open_requests_per_user=3)
    chat = api.as_user("ann").chat("worker")
    await chat.ask()
    async with AsyncExitStack() as streams:
        for _ in range(3):
            await streams.enter_async_context(chat.connect(follow="true"))
        assert (await chat.get("snapshot")).problem == (429, "over_quota")
        assert (await api.chat("worker").get("snapshot")).status == 200
    await eventually(lambda: not api.runtime.quotas._requests)
    assert (await chat.get("snapshot")).status == 200


async def test_the_request_rate_is_each_users_own(serve):
    api = await serve(worker, max_requests_per_minute=2)
    answers = [await api.as_user("ann").get("/v1/agents") for _ in range(3)]
    assert [answer.status for answer in answers] == [200, 200, 429]
    assert "REQUESTS_PER_MINUTE" in answers[-1].json["detail"]
    assert (await api.as_user("bob").get("/v1/agents")).status == 200
    assert {(await api.get("/v1/agents")).status for _ in range(5)} == {200}


async def test_bodies_of_many_values_and_large_metadata_are_refused(serve):
    chat = (await serve(worker)).chat("worker")
    for metadata in ({"many": [0] * 500_001}, {"large": "x" * 300_000}):
        assert (await chat.post("chat", message="Hi", metadata=metadata)).problem == (413, "too_large")


async def test_one_user_cannot_send_bytes_without_end(serve):
    api = await serve(worker, max_body_bytes=100_000, max_bytes_per_minute=100_000)
    ann, bob = (api.as_user(name).chat("worker", name) for name in ("ann", "bob"))
    first, second = [await ann.upload("a.bin", bytes(95_000)) for _ in range(2)]
    assert (first.status, second.problem) == (200, (429, "over_quota"))
    assert "BYTES_PER_MINUTE" in second.json["detail"]
    assert (await bob.upload("a.bin", bytes(95_000))).status == 200
