"""The background half of `--blobs`: moving payloads out of the store, and removing those of wiped logs.

Each job is work in the store, scheduled by the commit that called for it, so a crash forgets none.
"""

import asyncio
import hashlib
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress

from runwire.protocol.clock import now_ms
from runwire.store.base import Change, Record, Refusal, Store, StoreError, Work
from runwire.store.offload.objects import Objects, ObjectsError

QUEUE = "store/objects"
# An object is wanted for as long as its log's group has a record of this name, so a wipe disowns them all.
WANTED = "object/"

_SWEEP = "*"
_AT_ONCE = 16
_LEASE_MS = 30_000
_RETRY_MS = 2000


def wanted(log: str, name: str, value: bytes | None = b"1") -> Record:
    return Record(log, WANTED + name, value)


def job(log: str, name: str = _SWEEP, delay_ms: int = 0, *, held: bool = False) -> Work:
    """Move this object out, or with no name, remove the log's unwanted objects."""
    return Work(QUEUE, f"{name} {log}", now_ms() + delay_ms, secrets.token_hex(8), held)


class Mover:
    def __init__(
        self, store: Store, objects: Objects, root: str, commit: Callable[[Change], Awaitable[int | Refusal]]
    ) -> None:
        self._store = store
        self._objects = objects
        self._root = root
        self._commit = commit
        self.wake = asyncio.Event()

    def folder(self, log: str) -> str:
        """A digest, since a session's id may be `..`, or differ from another only in case."""
        return f"{self._root}/{hashlib.sha256(log.encode()).hexdigest()[:32]}"

    async def run(self) -> None:
        while True:
            self.wake.clear()
            try:
                wait_ms = await self._do_what_is_due()
            except StoreError:
                wait_ms = _RETRY_MS
            with suppress(TimeoutError):
                async with asyncio.timeout(wait_ms / 1000):
                    await self.wake.wait()

    async def _do_what_is_due(self) -> int:
        jobs, now = await self._store.soonest(QUEUE, _AT_ONCE), now_ms()
        if not (due := [work for work in jobs if work.due <= now]):
            return min([_LEASE_MS, *(work.due - now for work in jobs)])
        for outcome in await asyncio.gather(*map(self._do, due), return_exceptions=True):
            if outcome:
                raise outcome
        return 0

    async def _do(self, work: Work) -> None:
        name, _, log = work.key.partition(" ")
        lease = job(log, name, _LEASE_MS, held=True)
        if await self._commit(Change(log, work, schedule=[lease])) is Refusal.FENCED:
            return
        done = Change(log, lease, unschedule=[(QUEUE, work.key)])
        try:
            if name == _SWEEP:
                await self._sweep(log)
            else:
                await self._move(log, name)
                done.blobs.append((name, None))
        except ObjectsError:
            done = Change(log, lease, schedule=[job(log, name, _RETRY_MS)])
        await self._commit(done)

    async def _move(self, log: str, name: str) -> None:
        path = f"{self.folder(log)}/{name}"
        if (data := await self._store.get_blob(log, name)) is not None:
            await self._objects.put(path, data)
        # The log may have been wiped, and swept, during the upload.
        if await self._store.get(log, [WANTED + name]) == [None]:
            await self._objects.delete(path)

    async def _sweep(self, log: str) -> None:
        """An object is wanted before it exists and never again once it is not, so this races with nothing."""
        names = await self._objects.names(folder := self.folder(log))
        marks = await self._store.get(log, [WANTED + name.partition(".")[0] for name in names])
        for name, mark in zip(names, marks, strict=True):
            if mark is None:
                await self._objects.delete(f"{folder}/{name}")
