"""The names that `from runwire.channels import …` offers."""

from typing import Any

from runwire.channels.base import Channel, Receiver, Request, read_json
from runwire.channels.callbacks import Callback
from runwire.channels.messages import (
    Dead,
    Expired,
    Failure,
    Hold,
    Inbound,
    Media,
    Part,
    Retry,
    Target,
    Unknown,
)
from runwire.channels.platforms.dingtalk import DingTalk
from runwire.channels.platforms.qq import QQ
from runwire.channels.platforms.webhook import Webhook
from runwire.channels.platforms.wechat import WeChat
from runwire.channels.platforms.wecom import WeComApp
from runwire.channels.platforms.wecom_bot import WeComBot
from runwire.protocol.errors import SetupError

__all__ = [
    "QQ",
    "Callback",
    "Channel",
    "Dead",
    "DingTalk",
    "Expired",
    "Failure",
    "Hold",
    "Inbound",
    "Media",
    "Part",
    "Receiver",
    "Request",
    "Retry",
    "Target",
    "Unknown",
    "WeChat",
    "WeComApp",
    "WeComBot",
    "Webhook",
    "from_table",
    "read_json",
]

_TYPES: dict[str, type[Channel]] = {
    "wechat": WeChat,
    "wecom": WeComApp,
    "wecom-bot": WeComBot,
    "dingtalk": DingTalk,
    "qq": QQ,
    "webhook": Webhook,
    "callback": Callback,
}


def from_table(table: dict[str, Any]) -> Channel:
    """A `[[channels]]` table of `runwire.toml`: a `type`, and that channel's settings."""
    settings = dict(table)
    if (type_ := str(settings.pop("type", None))) not in _TYPES:
        raise SetupError(f"A channel's `type` must be one of {', '.join(_TYPES)}.")
    return _TYPES[type_](**settings)
