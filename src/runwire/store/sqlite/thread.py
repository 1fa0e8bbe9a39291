"""The thread that waits on the disk. An executor's futures and locks cost more CPU than a commit does."""

import asyncio
import sqlite3
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class DiskThread:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="runwire-store", daemon=True)
        self._thread.start()

    def _work(self) -> None:
        for job in iter(self._jobs.get, None):
            job()
            # It may hold a whole upload.
            del job

    def close(self) -> None:
        self._jobs.put(None)
        self._thread.join()

    async def run(self, work: Callable[..., T], *args: object) -> T:
        """A caller that is cancelled still waits, because the thread has its connection until it is done."""
        if not self._thread.is_alive():
            raise sqlite3.ProgrammingError("The store is closed")
        done: asyncio.Future[T] = _Uncancellable(loop=self._loop)

        def job() -> None:
            try:
                self._loop.call_soon_threadsafe(done.set_result, work(*args))
            except Exception as error:
                self._loop.call_soon_threadsafe(done.set_exception, error)

        self._jobs.put(job)
        return await done


class _Uncancellable(asyncio.Future[Any]):
    """A task that is cancelled while it awaits this gets its `CancelledError` once this is done."""

    def cancel(self, msg: Any = None) -> bool:
        return False
