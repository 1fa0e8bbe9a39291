"""The store contract on SQLite: write-ahead log, a sync on every commit, and a lock for one process.

Small statements run on the event loop. They take microseconds, less than a hop to a thread, and a thread
would queue for the GIL after every row. Whatever waits on the disk runs on the one writer thread.
"""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, TypeVar

import filelock

from runwire.protocol.errors import SetupError
from runwire.protocol.wire import Entry
from runwire.store.base import PAGE_BYTES, Change, Inventory, Listener, Refusal, Store, StoreError, Work
from runwire.store.sqlite.schema import migrate

T = TypeVar("T")

_HEAD = """SELECT id, coalesce((SELECT max(sequence) FROM events WHERE log = logs.id), floor)
           FROM logs WHERE name = ?"""
_READ = """SELECT sequence, run_version, type, body FROM events
           WHERE log = (SELECT id FROM logs WHERE name = ?) AND sequence > ? ORDER BY sequence LIMIT ?"""
_GET = "SELECT value FROM records WHERE grp = ? AND key = ?"
_PUT = "INSERT INTO records VALUES (?, ?, ?) ON CONFLICT (grp, key) DO UPDATE SET value = excluded.value"
_SCAN = "SELECT key, value FROM records WHERE grp = ? AND key > ? AND key < ? ORDER BY key LIMIT ?"


class SQLiteStore(Store):
    def __init__(self, path: Path) -> None:
        self.path = path
        self._writing = asyncio.Lock()
        self._resources = ExitStack()

    async def open(self, listener: Listener) -> None:
        try:
            with ExitStack() as resources:
                self._connect(resources)
                self._thread = resources.enter_context(ThreadPoolExecutor(1, "runwire-store"))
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
                results = await self._on_thread(self._apply, changes) if heavy else self._apply(changes)
                await self._on_thread(self._writer.commit)
            except sqlite3.Error as error:
                self._writer.rollback()
                raise self._failure(error) from error
            if heavy and any(change.wipe for change in changes):
                await self._on_thread(self._empty_journal)
        return results

    def _apply(self, changes: Sequence[Change]) -> list[int | Refusal]:
        self._writer.execute("BEGIN IMMEDIATE")
        return [self._refusal(change) or self._write(change) for change in changes]

    def _refusal(self, change: Change) -> Refusal | None:
        execute = self._writer.execute
        if fence := change.fence:
            row = execute("SELECT token FROM work WHERE queue = ? AND key = ?", (fence.queue, fence.key))
            if row.fetchone() != (fence.token,):
                return Refusal.FENCED
        for record in change.expect:
            if _first(execute(_GET, (record.group, record.key)).fetchall()) != record.value:
                return Refusal.CONFLICT
        return None

    def _write(self, change: Change) -> int:
        execute = self._writer.execute
        head: int
        log, head = execute(_HEAD, (change.log,)).fetchone() or (None, 0)
        if change.wipe:
            execute("UPDATE logs SET floor = ? WHERE id = ?", (head, log))
            execute("DELETE FROM events WHERE log = ?", (log,))
            execute("DELETE FROM records WHERE grp = ?", (change.log,))
            execute("DELETE FROM blobs WHERE log = ?", (change.log,))
        if change.floor > head:
            head = change.floor
            log = execute("REPLACE INTO logs (name, floor) VALUES (?, ?)", (change.log, head)).lastrowid
        if change.events:
            log = log or execute("INSERT INTO logs (name) VALUES (?)", (change.log,)).lastrowid
            rows = [(log, n, e.run_version, e.type, e.body) for n, e in enumerate(change.events, head + 1)]
            self._writer.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?)", rows)
        for record in change.records:
            if record.value is None:
                execute("DELETE FROM records WHERE grp = ? AND key = ?", (record.group, record.key))
            else:
                execute(_PUT, (record.group, record.key, record.value))
        for name, data in change.blobs:
            execute(*_blob_statement(change.log, name, data))
        for queue_and_key in change.unschedule:
            execute("DELETE FROM work WHERE queue = ? AND key = ?", queue_and_key)
        for w in change.schedule:
            execute("REPLACE INTO work VALUES (?, ?, ?, ?, ?)", (w.queue, w.key, w.due, w.token, w.held))
        return head + len(change.events)

    def _empty_journal(self) -> None:
        """Deleted text would linger in the write-ahead log until it happened to be overwritten."""
        # The commit stands even if this fails, so a failure must not be reported as the commit's.
        with suppress(sqlite3.Error):
            self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    async def head(self, log: str) -> int:
        rows = self._query(_HEAD, log)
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
        return [_first(self._query(_GET, group, key)) for key in keys]

    async def scan(self, group: str, after: str, before: str, limit: int) -> list[tuple[str, bytes]]:
        return self._query(_SCAN, group, after, before, limit)

    async def soonest(self, queue: str, limit: int) -> list[Work]:
        sql = "SELECT key, due, token, held FROM work WHERE queue = ? ORDER BY due LIMIT ?"
        rows = self._query(sql, queue, limit)
        return [Work(queue, key, due, token, bool(held)) for key, due, token, held in rows]

    async def put_blob(self, log: str, name: str, data: bytes | None) -> None:
        sql, values = _blob_statement(log, name, data)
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
                return await self._on_thread(lambda: self._writer.execute(sql, values).fetchall())
            except sqlite3.Error as error:
                raise self._failure(error) from error

    async def _on_thread(self, work: Callable[..., T], *args: object) -> T:
        job = asyncio.get_running_loop().run_in_executor(self._thread, work, *args)
        try:
            return await asyncio.shield(job)
        except asyncio.CancelledError:
            # The thread has the connection until it is done, so the lock must be kept until then.
            await asyncio.wait([job])
            raise

    def _failure(self, error: sqlite3.Error) -> StoreError:
        return StoreError(f"SQLite failed: {error}")


def _blob_statement(log: str, name: str, data: bytes | None) -> tuple[str, tuple[object, ...]]:
    if data is None:
        return "DELETE FROM blobs WHERE log = ? AND name = ?", (log, name)
    return "REPLACE INTO blobs VALUES (?, ?, ?)", (log, name, data)


def _first(rows: list[Any]) -> bytes | None:
    return rows[0][0] if rows else None
