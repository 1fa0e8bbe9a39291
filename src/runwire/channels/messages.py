"""What passes between a channel and the inbox and outbox."""

from typing import Any

from msgspec import Struct, field

from runwire.protocol.deliveries import Kind


class Target(Struct, omit_defaults=True):
    """A way to answer one message, which lasts until `deadline` (epoch ms) or for `allowance` parts."""

    message_id: str
    deadline: int
    allowance: int | None = None
    # Whatever the channel needs to use it. It is never shown.
    secret: str = ""
    used: int = 0

    def usable(self, now: int) -> bool:
        return now < self.deadline and (self.allowance is None or self.used < self.allowance)


class Media(Struct, omit_defaults=True):
    """A file to download. `ref` is a URL, or whatever the channel's `download` takes."""

    ref: str
    name: str = ""
    key: str = ""


class Inbound(Struct, omit_defaults=True):
    """A user's message. One with neither text nor media is of a type that the channel cannot read."""

    # The same for each delivery of this message.
    id: str
    sender: str
    text: str = ""
    group: str | None = None
    media: list[Media] = field(default_factory=list)
    target: Target | None = None
    raw: Any = None


class Part(Struct, kw_only=True):
    """One message to send. It is within the channel's limit."""

    text: str
    # Labels, each with the text that a click stands for.
    buttons: dict[str, str]
    kind: Kind
    # The same for each attempt at this part.
    id: str
    session_id: str
    sender: str
    group: str | None
    reply_to: str | None
    # `target.used` counts this part, and stays the same for each attempt. With no target, push the message.
    target: Target | None


class Failure(Exception):
    """A call to a platform failed. The message is shown to operators."""


class Retry(Failure):
    """It did not arrive, and may if it is sent again."""

    def __init__(self, cause: str, after_s: float = 0) -> None:
        super().__init__(cause)
        self.after_s = after_s


class Unknown(Failure):
    """It may or may not have arrived."""


class Expired(Failure):
    """The part's target is no good any more. Another target, or a push, is tried at once."""


class Hold(Failure):
    """Nothing can reach this user until they write again."""


class Dead(Failure):
    """Sending it again would not help, until someone changes something."""
