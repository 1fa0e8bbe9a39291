"""Whether anyone is watching a run, for `onDisconnect`."""

import time
from collections import Counter
from typing import TYPE_CHECKING

from runwire.protocol.errors import RunError
from runwire.runtime.ending import Cancelled, Failed
from runwire.runtime.execution import Execution

if TYPE_CHECKING:
    from runwire.runtime.core import Runtime


class Presence:
    def __init__(self, runtime: "Runtime") -> None:
        self._runtime = runtime
        # Open streams, by log and the run version that they keep to, if any.
        self._streams: Counter[tuple[str, int | None]] = Counter()

    def enter(self, log: str, version: int | None) -> None:
        self._streams[log, version] += 1

    def leave(self, log: str, version: int | None) -> None:
        self._streams[log, version] -= 1
        if not self._streams[log, version]:
            del self._streams[log, version]
        self.glance(log, version)

    def glance(self, log: str, version: int | None = None) -> None:
        """Someone has just looked."""
        execution = self._runtime.scheduler.running.get(log)
        if execution and version in (None, execution.run.version):
            execution.last_watched, execution.ever_watched = time.monotonic(), True

    def watched(self, log: str, version: int) -> bool:
        return (log, None) in self._streams or (log, version) in self._streams

    def check(self, execution: Execution) -> None:
        """Stop a run that nobody has watched for the timeout."""
        timeout = self._runtime.settings.watch_timeout_s
        if (
            execution.run.on_disconnect == "continue"
            or self.watched(execution.key.log, execution.run.version)
            or time.monotonic() - execution.last_watched < timeout
        ):
            return
        never = RunError(f"No client connected within {timeout:g} s.", code="channel_timeout", retryable=True)
        execution.stop_after_tools(Cancelled("abandoned") if execution.ever_watched else Failed(never))
