"""Two nodes on one Redis."""

import asyncio

import pytest

from tests.channels.simulators import QQ, WeChat, WeComBot
from tests.channels.simulators.base import Message
from tests.channels.support import deliveries


@pytest.fixture
def store_url(redis):
    return redis.url()


@pytest.fixture
def nodes(connect):
    async def start(kind, **settings):
        first = await connect(kind, server={"lease_s": 2}, **settings)
        second = await connect(first.platform, server={"lease_s": 2}, **settings)
        return first.platform, first, second

    return start


def deliver(platform, node, message):
    return platform.http.post(
        platform.webhook.replace(platform.server, node.api.url), **platform.request(message)
    )


async def test_a_message_that_reaches_both_nodes_runs_once(nodes):
    platform, *both = await nodes(QQ)
    for number in range(4):
        message = Message("ann", str(number))
        answers = await asyncio.gather(*(deliver(platform, node, message) for node in both * 2))
        assert [answer.status for answer in answers] == [200] * 4
    await deliveries(both[0].api, "delivered", 4)
    assert platform.shown["ann"] == [f"Echo: {number}" for number in range(4)]
    assert sorted(text for node in both for text in node.helper.heard) == list("0123")


async def test_a_redelivery_to_another_node_carries_the_answer(nodes):
    platform, first, second = await nodes(WeChat, verified=False, passive_s=0.5)
    message = Message("ann", "slow")
    await deliver(platform, first, message)
    waiting = asyncio.create_task(platform.deliver(message))
    first.helper.gate.set()
    await waiting
    while "First, at last." not in platform.shown["ann"]:
        # Only on a machine too busy to answer in time.
        await deliveries(first.api, "held")
        await platform.say("ann", "1")
    assert (first.helper.heard, second.helper.heard) == (["slow"], [])


@pytest.mark.parametrize("crash", [False, True])
async def test_one_node_has_the_socket_and_the_other_takes_it_over(connect, crash):
    first = await connect(WeComBot, server={"lease_s": 2})
    platform = first.platform
    await platform.say("ann", "pay operator")
    await platform.sees("ann", "pay")
    second = await connect(platform, server={"lease_s": 2})
    # The run ends on the node that has no socket.
    (approval,) = (await second.api.get("/v1/approvals")).json["approvals"]
    await second.api.chat("helper", approval["sessionId"]).decide(approval)
    await deliveries(second.api, "delivered", 2)
    assert (second.helper.paid, platform.logins) == ([5], 1)

    await first.api.server.stop(crash=crash)
    await platform.until(lambda: platform.logins == 2)
    await platform.say("ann", "hi")
    await platform.sees("ann", "Echo: hi")
