"""The vendors' published sample values, from the JSON file that `IM_VECTORS` names."""

import json
import os
from pathlib import Path

import pytest

from runwire.channels import QQ, Request, WeChat, WeComApp
from runwire.channels.platforms import dingtalk, qq, weixin
from runwire.protocol.errors import Problem
from runwire.settings import Settings

FILE = os.environ.get("IM_VECTORS")
pytestmark = pytest.mark.skipif(not FILE, reason="IM_VECTORS is not set")

VECTORS = json.loads(Path(FILE).read_text(encoding="utf-8"))["vectors"] if FILE else []
# The samples are years old.
COMMON = {"max_skew_s": 1e10, "app_secret": "unused"}


class Inbox:
    def __init__(self):
        self.messages = []

    async def receive(self, message):
        self.messages.append(message)

    async def bind(self, signature, body, until_s): ...


def signed(given, *more):
    return weixin.signature(given["token"], given["timestamp"], given["nonce"], *more)


async def wechat(given, expected):
    if "signature" in expected:
        assert signed(given) == expected["signature"]
    if "echostr" in given:
        channel = WeChat(app_id="a", token=given["token"], plain_mode=True, **COMMON)
        response = await channel.webhook(Request("GET", given | expected, {}, b""), Inbox())
        assert response.body.decode() == given["echostr"]
    values = given | expected
    if "encrypt" in values:
        key, receive_id, plain = (
            values["encoding_aes_key"],
            values["receive_id"],
            values["plaintext"].encode(),
        )
        assert weixin.unseal(key, receive_id, values["encrypt"]) == plain
        assert weixin.seal(key, receive_id, plain, values["random"].encode()) == values["encrypt"]
    if "msg_signature" in expected:
        assert signed(given, values["encrypt"]) == expected["msg_signature"]


async def wecom(given, expected):
    keys = {"token": given["token"], "aes_key": given["encoding_aes_key"]}
    channel, inbox = WeComApp(corp_id=expected["receive_id"], app_id=218, **keys, **COMMON), Inbox()
    if "echostr" in given:
        response = await channel.webhook(Request("GET", given | expected, {}, b""), inbox)
        assert response.body.decode() == expected["plaintext"]
    else:
        body = f"<xml><Encrypt>{given['encrypt']}</Encrypt></xml>".encode()
        await channel.webhook(Request("POST", given | expected, {}, body), inbox)
        assert [(m.sender, m.text) for m in inbox.messages] == [
            (expected["FromUserName"], expected["Content"])
        ]


async def qq_(given, expected):
    if "seed" in expected:
        key = qq.signing_key(given["secret"])
        assert key.private_bytes_raw().decode() == expected["seed"]
        assert key.public_key().public_bytes_raw().hex() == expected["public_key_hex"]
        return
    channel = QQ(app_id="1", **COMMON | {"app_secret": given["secret"]})
    await channel.open(Settings())
    await channel.close()
    if "plain_token" in given:
        response = await channel.webhook(
            Request("POST", {}, {}, json.dumps({"op": 13, "d": given}).encode()), Inbox()
        )
        assert json.loads(response.body)["signature"] == expected["signature"]
        return
    headers = {"x-signature-ed25519": expected["signature"], "x-signature-timestamp": given["timestamp"]}
    channel.verify(Request("POST", {}, headers, given["body"].encode()))
    with pytest.raises(Problem):
        channel.verify(Request("POST", {}, headers, given["body"].encode() + b" "))


CHECKS = {"wechat": wechat, "wecom": wecom, "qq": qq_}


@pytest.mark.parametrize(
    "vector",
    [v for v in VECTORS if v["verified"] and v["platform"] in CHECKS],
    ids=lambda vector: vector["id"],
)
async def test_a_verified_sample(vector):
    await CHECKS[vector["platform"]](vector["inputs"], vector["expected"])


def test_dingtalk_signs_its_published_input_as_openssl_does():
    (vector,) = [vector for vector in VECTORS if vector["platform"] == "dingtalk"]
    assert (
        dingtalk.sign(vector["inputs"]["app_secret"], vector["inputs"]["timestamp"])
        == vector["computed"]["sign"]
    )
