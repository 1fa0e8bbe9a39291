"""The store contract: logs, records, due work and blobs, and nothing about what they mean.

`tests/store/test_contract.py` holds every store to it.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import Enum
from typing import Protocol

from msgspec import Struct, field

from runwire.protocol.wire import Entry

# A page of events ends once it holds this much, so that reading never takes much memory or time.
PAGE_BYTES = 256 * 1024


class Record(Struct, frozen=True, gc=False):
    """A value under a key, in a group whose keys are ordered. A `value` of `None` is no record."""

    group: str
    key: str
    value: bytes | None


class Work(Struct, frozen=True, gc=False):
    """Something to do at `due` (epoch milliseconds). There is one for each `key` of a `queue`.

    Whoever schedules it gives it a new, unique `token`. A lease is work that is `held`: it falls due when
    the lease ends, and its holder renews it by moving `due` and keeping the token. To claim work is to
    schedule it again, fenced by what was read, so each claim shuts out all earlier holders.
    """

    queue: str
    key: str
    due: int
    token: str
    held: bool = False


class Change(Struct, gc=False):
    """Writes that happen together or not at all. They apply in the order of these fields."""

    log: str
    # Refuse the change unless this work still has this token, and these records have these values.
    fence: Work | None = None
    expect: list[Record] = field(default_factory=list)
    # Remove the log's events and blobs, and the group of records named after it. Its head stays.
    wipe: bool = False
    events: list[Entry] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    unschedule: list[tuple[str, str]] = field(default_factory=list)
    schedule: list[Work] = field(default_factory=list)


class Refusal(Enum):
    FENCED = "fenced"
    CONFLICT = "conflict"


class StoreError(Exception):
    """The store failed. With `unsure`, a commit may have happened all the same."""

    def __init__(self, message: str, *, unsure: bool = False) -> None:
        super().__init__(message)
        self.unsure = unsure


class Listener(Protocol):
    """Hears what other processes did. These are hints: they may come twice, late or not at all."""

    def appended(self, log: str, head: int, entries: Sequence[Entry]) -> None:
        """A watched log has grown to `head`. `entries` are its newest events, or none."""

    def touched(self, log: str) -> None:
        """Anything about a watched log may have changed: a record, or hints were missed."""

    def scheduled(self, queue: str) -> None:
        """Work that nobody holds was scheduled."""


class Store(ABC):
    """Every method raises `StoreError` when the store fails, except `open`, which raises `SetupError`."""

    # Whether other processes use this store at the same time.
    shared: bool = False

    @abstractmethod
    async def open(self, listener: Listener) -> None:
        """Connect and migrate. A store for one process also makes held work due: its holder is dead."""

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def commit(self, batch: int, changes: Sequence[Change]) -> list[int | Refusal]:
        """Apply the changes in order, and return only once they would survive a power cut.

        Each result is the log's head after that change, or why that change alone was refused. No reader
        sees part of a change, or one that is not yet durable. Calls come one at a time, with rising
        `batch` numbers. After an `unsure` failure the same batch comes again, and must apply only once.
        """

    @abstractmethod
    async def head(self, log: str) -> int:
        """The last sequence given out, or 0."""

    @abstractmethod
    async def read(self, log: str, after: int, limit: int) -> list[Entry]:
        """The next events, in order. Fewer than `limit` may come; none means that there are no more."""

    @abstractmethod
    async def get(self, group: str, keys: Sequence[str]) -> list[bytes | None]: ...

    @abstractmethod
    async def scan(self, group: str, after: str, before: str, limit: int) -> list[tuple[str, bytes]]:
        """The records whose keys lie strictly between the bounds, in the order of their UTF-8 bytes."""

    @abstractmethod
    async def soonest(self, queue: str, limit: int) -> list[Work]:
        """A queue's work, due or not, soonest first."""

    @abstractmethod
    async def put_blob(self, log: str, name: str, data: bytes | None) -> None:
        """Keep bytes durably until the log is wiped, or with `None`, remove them."""

    @abstractmethod
    async def get_blob(self, log: str, name: str) -> bytes | None: ...

    def watch(self, log: str) -> None:  # noqa: B027
        """Start telling the listener about this log, beginning with `touched` once that is in effect."""

    def unwatch(self, log: str) -> None: ...  # noqa: B027
