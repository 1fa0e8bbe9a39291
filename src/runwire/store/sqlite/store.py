"""The store contract on SQLite: write-ahead log, a sync on every commit, and a lock for one process.

Small statements run on the event loop. They take microseconds, less than a hop to a thread, and a thread
would queue for the GIL after every row. Whatever waits on the disk runs on the one writer thread.
"""

import asyncio
import sqlite3
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import filelock

from runwire.protocol.errors import SetupError
from runwire.protocol.wire import Entry
from runwire.store.base import PAGE_BYTES, Change, Inventory, Listener, Refusal, Store, StoreError, Work
from runwire.store.sqlite.changes import GET, HEAD, Changes, blob_statement
from runwire.store.sqlite.schema import migrate
from runwire.store.sqlite.thread import DiskThread

_READ = """SELECT sequence, run_version, type, body FROM events
           WHERE log = (SELECT id FROM logs WHERE name = ?) AND sequence > ? ORDER BY sequence LIMIT ?"""
_GET_MANY = "SELECT key, value FROM records WHERE grp = ? AND key IN ({})"
_KEYS_AT_ONCE = 64
_SCAN = "SELECT key, value FROM records WHERE grp = ? AND key > ? AND key < ? ORDER BY key LIMIT ?"


class SQLiteStore(Store):
    def __init__(self, path: Path) -> None:
        self.path = path
        self._writing = asyncio.Lock()
        self._resources = ExitStack()
        # Whether something has failed since the last probe that passed.
        self._suspect = False

    async def open(self, listener: Listener) -> None:
        try:
            with ExitStack() as resources:
                self._connect(resources)
                self._thread = resources.enter_context(closing(DiskThread()))
                self._resources = resources.pop_all()
        except filelock.Timeout:
            raise SetupError(
                f"Another Runwire process is using {self.path}. Stop it, or choose another store."
            ) from None
        except (OSError, sqlite3.Error) as error:
            raise SetupError(f"Cannot open the store {self.path}: {error}.") from None

    def _connect(self, resources: ExitStack) -> None:
        path = self.path.resolve()
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        resources.enter_context(filelock.FileLock(f"{path}.lock", blocking=False, thread_local=False))
        # SQLite gives its journal files the mode of this one.
        path.touch(mode=0o600)
        self._writer, self._reader = (
            resources.enter_context(
                closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False, timeout=0.2))
            )
            for _ in range(2)
        )
        self._changes = Changes(self._writer)
        migrate(self._writer, self.path)
        self._writer.executescript(
            """PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
               PRAGMA secure_delete = ON; PRAGMA cache_size = -16000;
               UPDATE work SET due = 0, held = 0 WHERE held;"""
        )

    async def close(self) -> None:
        async with self._writing:
            self._resources.close()

    async def commit(self, batch: int, changes: Sequence[Change]) -> list[int | Refusal]:
        heavy = (
            any(change.wipe or change.blobs for change in changes)
            or sum([len(e.body) for change in changes for e in change.events]) > 4 * PAGE_BYTES
        )
        async with self._writing:
            try:
                apply = self._changes.apply
                results = await self._thread.run(apply, changes) if heavy else apply(changes)
                await self._thread.run(self._writer.commit)
            except sqlite3.Error as error:
                self._changes.roll_back()
                raise self._failure(error) from error
            if heavy and any(change.wipe for change in changes):
                await self._thread.run(self._empty_journal)
        return results

    def _empty_journal(self) -> None:
        """Deleted text would linger in the write-ahead log until it happened to be overwritten."""
        # The commit stands even if this fails, so a failure must not be reported as the commit's.
        with suppress(sqlite3.Error):
            self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    async def probe(self) -> None:
        if self._suspect:
            # The smallest write that there is, and it changes nothing.
            await self._slowly(f"PRAGMA user_version = {self._query('PRAGMA user_version')[0][0]}")
            self._suspect = False

    async def head(self, log: str) -> int:
        rows = self._query(HEAD, log)
        return rows[0][1] if rows else 0

    async def read(self, log: str, after: int, limit: int) -> list[Entry]:
        entries, size = [], 0
        try:
            with closing(self._reader.execute(_READ, (log, after, limit))) as rows:
                for row in rows:
                    entries.append(Entry(*row))
                    size += len(row[3])
                    if size >= PAGE_BYTES:
                        break
        except sqlite3.Error as error:
            raise self._failure(error) from error
        return entries

    async def get(self, group: str, keys: Sequence[str]) -> list[bytes | None]:
        if len(keys) == 1:
            return [_first(self._query(GET, group, keys[0]))]
        found: dict[str, bytes] = {}
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            some = keys[start : start + _KEYS_AT_ONCE]
            found.update(self._query(_GET_MANY.format(",".join("?" * len(some))), group, *some))
        return [found.get(key) for key in keys]

    async def scan(self, group: str, after: str, before: str, limit: int) -> list[tuple[str, bytes]]:
        return self._query(_SCAN, group, after, before, limit)

    async def soonest(self, queue: str, limit: int) -> list[Work]:
        sql = "SELECT key, due, token, held FROM work WHERE queue = ? ORDER BY due LIMIT ?"
        rows = self._query(sql, queue, limit)
        return [Work(queue, key, due, token, bool(held)) for key, due, token, held in rows]

    async def put_blob(self, log: str, name: str, data: bytes | None) -> None:
        sql, values = blob_statement(log, name, data)
        await self._slowly(sql, *values)

    async def get_blob(self, log: str, name: str) -> bytes | None:
        return _first(await self._slowly("SELECT data FROM blobs WHERE log = ? AND name = ?", log, name))

    async def inventory(self) -> Inventory:
        logs, groups, queues = (
            [name for (name,) in self._query(f"SELECT DISTINCT {column}")]
            for column in ("name FROM logs", "grp FROM records", "queue FROM work")
        )
        return Inventory(logs, groups, queues, self._query("SELECT log, name FROM blobs"))

    def _query(self, sql: str, *values: object) -> list[Any]:
        try:
            return self._reader.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise self._failure(error) from error

    async def _slowly(self, sql: str, *values: object) -> list[Any]:
        """Run one statement that moves many bytes, between commits."""
        async with self._writing:
            try:
                return await self._thread.run(lambda: self._writer.execute(sql, values).fetchall())
            except sqlite3.Error as error:
                raise self._failure(error) from error

    def _failure(self, error: sqlite3.Error) -> StoreError:
        self._suspect = True
        return StoreError(f"SQLite failed: {error}")


def _first(rows: list[Any]) -> bytes | None:
    return rows[0][0] if rows else None
