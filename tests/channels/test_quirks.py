"""What is particular to one platform."""

import asyncio
import json
import time

import pytest
from wechatpy.utils import WeChatSigner

from runwire.channels.platforms.weixin import read_xml
from tests.channels.simulators import QQ, DingTalkHttp, DingTalkStream, WeChat, WeComApp, WeComBot
from tests.channels.simulators.base import Message, faults, json_response
from tests.channels.simulators.qq import KEY
from tests.channels.simulators.weixin import TOKEN
from tests.channels.support import chinese, deliveries, sessions
from tests.support.api import eventually

MORE = "\n（回复 1 查看后续）"
# So that a quick answer is passive on a busy machine too.
PATIENT = {"passive_s": 4.9}


def plain_query(nonce="1"):
    signer, timestamp = WeChatSigner(), str(int(time.time()))
    signer.add_data(TOKEN, timestamp, nonce)
    return {"signature": signer.signature, "timestamp": timestamp, "nonce": nonce}


async def test_wechat_checks_its_url(connect, http):
    platform, _, _ = await connect(WeChat)
    async with http.get(platform.webhook, params=plain_query() | {"echostr": "<b>1"}) as response:
        assert (await response.text(), response.content_type) == ("<b>1", "text/plain")
    async with http.get(platform.webhook, params=plain_query() | {"nonce": "2", "echostr": "1"}) as response:
        assert response.status == 401


async def test_wechat_answers_quickly_in_the_response_and_slowly_by_api(connect):
    platform, api, helper = await connect(WeChat, **PATIENT)
    message = await platform.say("ann", "hi")
    assert (platform.passive, platform.token_requests) == ({("ann", message.id): "Echo: hi"}, 0)
    await deliveries(api, "delivered")
    assert (await platform.post(**platform.request(message)))[1] != b"success"

    # A redelivery takes over from the request that WeChat has given up on.
    slow = Message("ann", "slow")
    first = asyncio.create_task(platform.deliver(slow))
    second = asyncio.create_task(platform.deliver(slow))
    await asyncio.wait([first, second], return_when=asyncio.FIRST_COMPLETED)
    helper.gate.set()
    await asyncio.gather(first, second)
    assert platform.passive["ann", slow.id] == "First, at last."
    assert platform.shown["ann"] == ["Echo: hi", "First, at last."]


async def test_wechat_sends_by_api_when_the_request_has_gone(connect):
    platform, api, helper = await connect(WeChat, **PATIENT)
    waiting = asyncio.create_task(platform.deliver(Message("ann", "slow")))
    await eventually(lambda: sessions(api))
    waiting.cancel()
    await asyncio.wait([waiting])
    await sessions(api)
    helper.gate.set()
    await platform.sees("ann", "at last")


async def test_wechat_keeps_to_its_allowance_and_offers_the_rest(connect):
    platform, api, helper = await connect(WeChat, passive_s=0)
    await platform.say("ann", "long 5000")
    await deliveries(api, "held")
    assert [part.endswith(MORE) for part in platform.shown["ann"]] == [False] * 4 + [True]
    await platform.say("ann", "a new question")
    await platform.sees("ann", "Echo")
    assert "".join(platform.shown["ann"]).replace(MORE, "") == chinese(5000) + "Echo: a new question"
    assert len(helper.heard) == 2


@pytest.mark.parametrize("admits_it", [True, False])
async def test_an_unverified_account_hands_answers_over_on_the_next_message(connect, admits_it):
    platform, api, helper = await connect(WeChat, verified=not admits_it, passive_s=0.3)
    platform.verified = False
    await platform.say("ann", "slow " + chinese(1000))
    assert platform.shown["ann"] == (["正在处理，请稍后回复 1 获取结果。"] if admits_it else [])
    helper.gate.set()
    while not "".join(platform.shown["ann"]).endswith(chinese(1000)[-20:]):
        (held,) = await deliveries(api, "held")
        assert ("48001" in held["cause"]) != admits_it
        await platform.say("ann", "1")
    answer = "".join(part for part in platform.shown["ann"] if "正在处理" not in part)
    assert answer.replace(MORE, "") == "First, " + chinese(1000)
    assert len(helper.heard) == 1


async def test_an_answer_that_is_never_picked_up_becomes_a_dead_letter(connect):
    platform, api, helper = await connect(WeChat, verified=False, passive_s=0.01, hold_s=0.05)
    await platform.say("ann", "slow")
    helper.gate.set()
    (dead,) = await deliveries(api, "dead")
    assert dead["cause"].startswith("The user did not write again.")


@pytest.mark.parametrize("kind", [WeChat, WeComApp])
async def test_plain_xml_and_entities_are_refused(connect, kind):
    platform, api, _ = await connect(kind)
    xml = platform.xml(Message("ann", "hi"))
    assert (await platform.post(params=plain_query(), data=xml))[0] == 401
    entities = '<!DOCTYPE xml [<!ENTITY a "aaaa">]>' + xml.replace("hi", "&a;")
    assert (await platform.post(params=plain_query(), data=entities))[0] == 400
    assert (await platform.post(**platform.sealed(entities)))[0] == 400
    for junk in (b"", b"\xff", b'<?xml version="1.0" encoding="x"?><xml/>'):
        assert (await platform.post(data=junk))[0] == 400
    assert (await platform.post(data=b"<a/>" * 20_000))[0] == 413
    event = xml.replace("<MsgType>text", "<Event>subscribe</Event><MsgType>event")
    assert (await platform.post(**platform.sealed(event)))[0] == 200
    platform.crypto.app_id = platform.crypto.corp_id = platform.crypto._id = "another-account"
    assert (await platform.post(**platform.sealed(xml)))[0] == 401
    assert await sessions(api) == []


async def test_in_plain_mode_a_url_serves_for_one_body(connect):
    platform, _, _ = await connect(WeChat, aes_key=None, plain_mode=True, **PATIENT)
    query = plain_query()
    status, body = await platform.post(params=query, data=platform.xml(Message("ann", "hi")))
    assert (status, b"<![CDATA[Echo: hi]]>" in body) == (200, True)
    assert (await platform.post(params=query, data=platform.xml(Message("eve", "hi"))))[0] == 401


async def test_the_url_of_a_check_serves_for_no_message_in_plain_mode(connect, http):
    platform, api, _ = await connect(WeChat, aes_key=None, plain_mode=True)
    query = plain_query()
    async with http.get(platform.webhook, params=query | {"echostr": "1"}) as response:
        assert response.status == 200
    assert (await platform.post(params=query, data=platform.xml(Message("eve", "hi"))))[0] == 401
    assert await sessions(api) == []


async def test_wecoms_check_of_the_url_decrypts_no_message(connect, http):
    platform, _, _ = await connect(WeComApp)
    request = platform.request(Message("ann", "private"))
    query = request["params"] | {"echostr": read_xml(request["data"])["Encrypt"]}
    async with http.get(platform.webhook, params=query) as response:
        assert (response.status, "private" in await response.text()) == (401, False)


async def test_wecom_success_that_missed_the_member_is_not_delivered(connect):
    platform, api, _ = await connect(WeComApp)
    platform.left.add("ann")
    await platform.say("ann", "hi")
    assert "invaliduser" in (await deliveries(api, "dead"))[0]["cause"]


async def test_the_wecom_bot_streams_and_closes_the_stream_of_a_stopped_run(connect):
    platform, _, helper = await connect(WeComBot, preview_s=0.01, ping_s=0.05)
    await platform.say("ann", "slow")
    await platform.until(lambda: "First," in platform.previews["ann"] and platform.pings)
    await platform.say("ann", "/stop")
    await platform.until(lambda: len(platform.finished) == 2)
    assert sorted(platform.shown["ann"]) == ["First,", "已停止。"]
    helper.gate.set()
    await platform.say("ann", "hi")
    await platform.sees("ann", "Echo: hi")
    assert not [text for text in platform.previews["ann"] if "private" in text or "card" in text]


async def test_an_evicted_wecom_bot_stays_away(connect, caplog):
    platform, api, helper = await connect(WeComBot)
    await platform.say("ann", "slow")
    await platform.until(lambda: platform.previews["ann"])
    await platform.evict()
    await eventually(lambda: "taken this bot over" in caplog.text)
    helper.gate.set()

    async def tried():
        return (await deliveries(api, "pending"))[0]["attempts"] > 3

    await eventually(tried)
    assert platform.logins == 1


@pytest.mark.parametrize(("code", "logins"), [(846604, 1), (846607, 1), (6000, 1), (846609, 2)])
async def test_the_wecom_bot_outlasts_a_lapsed_request_its_rate_and_a_lost_login(connect, code, logins):
    class Refusing(WeComBot):
        refusals = 0

        def respond(self, frame):
            # A request stays lapsed, and a connection stays logged out.
            lasts = code == 846604 or (code == 846609 and self.logins == 1)
            if frame["body"]["stream"]["finish"] and (lasts or not self.refusals):
                self.refusals += 1
                return code
            return super().respond(frame)

    platform, api, _ = await connect(Refusing)
    await platform.say("ann", "hi")
    await deliveries(api, ["delivered", "dead"])
    assert (platform.shown["ann"], platform.logins) == (["Echo: hi"], logins)


async def test_a_wecom_bot_that_is_evicted_during_a_ping_stays_away(connect, caplog):
    class Evicting(WeComBot):
        async def answer(self, socket, frame):
            if frame["cmd"] == "ping":
                await self.evict()
            return await super().answer(socket, frame)

    platform, _, _ = await connect(Evicting, ping_s=0.01)
    await eventually(lambda: "is not connected" in caplog.text)
    assert ("taken this bot over" in caplog.text, platform.logins) == (True, 1)


async def test_dingtalk_takes_no_staff_id_of_another_organisation_for_ours(connect):
    platform, _, helper = await connect(DingTalkHttp, allow=["ann"])
    for corp in ("theirs", "ours"):
        request = platform.request(Message("ann", corp, group="team"))
        body = json.loads(request["data"]) | {"chatbotCorpId": "ours", "senderCorpId": corp}
        assert (await platform.post(**request | {"data": json.dumps(body)}))[0] == 200
    await platform.sees("team", "Echo: ours")
    assert helper.heard == ["ours"]


async def test_dingtalk_answers_pings_and_moves_to_a_new_connection(connect):
    platform, _, _ = await connect(DingTalkStream)
    assert await platform.frame("SYSTEM", "ping", {"opaque": "123"}) == {"opaque": "123"}
    await platform.frame("SYSTEM", "disconnect", {"reason": "routine"})
    await platform.until(lambda: platform.logins == 2)


async def test_dingtalk_goes_by_the_clock_and_takes_no_foreign_webhook(connect):
    platform, _, _ = await connect(DingTalkHttp)
    platform.session_life_s = -1
    await platform.say("ann", "hi", group="team")
    await platform.sees("team", "Echo: hi")
    assert platform.pushes == 1
    request = platform.request(Message("ann", "hi"))
    request["data"] = request["data"].replace(b"/robot/", b"0/robot/")
    assert (await platform.post(**request))[0] == 401


async def test_qq_proves_its_key_but_signs_no_event(connect):
    platform, api, _ = await connect(QQ)
    now = str(int(time.time()))

    async def challenge(plain_token, event_ts=now):
        return await platform.post(json={"op": 13, "d": {"plain_token": plain_token, "event_ts": event_ts}})

    proof = json.loads((await challenge("Arq0D5A61EgUu4OxUvOp"))[1])
    KEY.public_key().verify(bytes.fromhex(proof["signature"]), f"{now}Arq0D5A61EgUu4OxUvOp".encode())
    for forged in (
        challenge('{"op":0}'),
        challenge("a" * 65),
        challenge("a", now + "{"),
        challenge("a", "1"),
    ):
        assert (await forged)[0] == 401
    assert await sessions(api) == []


async def test_qq_holds_what_it_can_neither_reply_nor_push(connect):
    platform, api, _ = await connect(QQ, text_limit=200)
    platform.takes_pushes = platform.takes_links = False
    platform.fault = faults("lost", None, "busy")
    await platform.say("ann", "long 1200")
    assert (await deliveries(api, "held"))[0]["sentParts"] == 4
    await platform.say("ann", "see https://example.com/a。")
    await platform.sees("ann", "Echo")
    assert "".join(platform.shown["ann"]) == chinese(1200) + "Echo: see [链接已移除]。"


async def test_qq_holds_a_reply_for_a_bot_that_may_not_push_at_all(connect):
    class Unentitled(QQ):
        def accept(self, body, **where):
            return super().accept(body, **where) if "msg_id" in body else json_response(400, code=40034102)

    platform, api, _ = await connect(Unentitled, text_limit=200)
    await platform.say("ann", "long 1200")
    assert (await deliveries(api, ["held", "dead"]))[0]["status"] == "held"


async def test_qq_hides_no_link_from_an_approver(connect):
    async def shell(run):
        await run.approve("shell", {"line": "curl https://example.com/a;reboot"})

    platform, _, _ = await connect(QQ, agent=shell)
    platform.takes_links = False
    await platform.say("ann", "go")
    assert '"curl https[:]//example[.]com/a;reboot"' in await platform.sees("ann", "shell")
