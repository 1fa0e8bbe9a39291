"""One flush tick for all runs, so that their text lands in one commit."""

import asyncio
from collections.abc import Callable

# Loop turns between waking the model readers and flushing: they resume their sockets, the sockets are
# read, and the readers decode what came.
_TURNS_TO_READ = 4


class Ticker:
    def __init__(self, window_s: float) -> None:
        self.window_s = window_s
        self._flushes: list[Callable[[], None]] = []
        self._readers: list[asyncio.Future[None]] = []
        self._armed = False
        self._loop = asyncio.get_running_loop()

    def at_next_tick(self, flush: Callable[[], None]) -> None:
        self._flushes.append(flush)
        self._arm()

    def before_next_tick(self) -> asyncio.Future[None]:
        self._readers.append(future := self._loop.create_future())
        self._arm()
        return future

    def _arm(self) -> None:
        if not self._armed:
            self._armed = True
            self._loop.call_later(self.window_s, self._tick)

    def _tick(self) -> None:
        self._armed = False
        readers, self._readers = self._readers, []
        for reader in readers:
            if not reader.done():
                reader.set_result(None)
        self._flush(_TURNS_TO_READ if readers else 0)

    def _flush(self, turns: int) -> None:
        if turns:
            self._loop.call_soon(self._flush, turns - 1)
            return
        flushes, self._flushes = self._flushes, []
        for flush in flushes:
            flush()
