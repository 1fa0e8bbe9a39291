"""A child process for work that would hold the GIL, hang or crash.

`multiprocessing` would run the user's main script again in the child, and leave the child behind when the
server is killed. This one imports only the function that it is sent, and exits when its stdin closes.
"""

import asyncio
import inspect
import os
import pickle
import queue
import sys
import threading
from asyncio.subprocess import PIPE, Process
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NoReturn, TypeVar, overload

T = TypeVar("T")

_PRIVATE = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


class WorkerDied(Exception):
    pass


class Worker:
    """Runs module-level functions, one at a time. It starts when first used, and again after a crash."""

    def __init__(self) -> None:
        self._process: Process | None = None
        self._turn = asyncio.Lock()

    @overload
    async def call(
        self, function: Callable[..., Awaitable[T]], *args: Any, report: Callable[[Any], None] | None = None
    ) -> T: ...

    @overload
    async def call(
        self, function: Callable[..., T], *args: Any, report: Callable[[Any], None] | None = None
    ) -> T: ...

    async def call(
        self, function: Callable[..., Any], *args: Any, report: Callable[[Any], None] | None = None
    ) -> Any:
        """Cancelling kills the child. With `report`, the function gets a `report=` that leads to it."""
        async with self._turn:
            try:
                kind, value = await self._exchange((function, args, report is not None), report)
            except BaseException as error:
                await self.close()
                if isinstance(error, EOFError | ConnectionError):
                    raise WorkerDied("A worker process died.") from None
                raise
        if kind == "raised":
            raise value
        return value

    async def _exchange(self, request: object, report: Callable[[Any], None] | None) -> tuple[str, Any]:
        if self._process is None or self._process.returncode is not None:
            await self.close()
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-c", f"import {__name__} as worker; worker.serve()"),
                stdin=PIPE,
                stdout=PIPE,
                env=os.environ | _PRIVATE,
                # Ctrl-C is for the server, which lets its runs finish first.
                start_new_session=True,
            )
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        requests.write(pickle.dumps(request))
        await requests.drain()
        while True:
            size = int.from_bytes(await replies.readexactly(8))
            kind, value = pickle.loads(await replies.readexactly(size))
            if kind != "report":
                return kind, value
            assert report
            report(value)

    async def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate(b"")


def serve() -> NoReturn:
    """The child's side."""
    # Libraries print to stdout, so replies go through a private copy of it.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    requests: queue.Queue[tuple[Callable[..., Any], tuple[Any, ...], bool]] = queue.Queue()

    def listen() -> NoReturn:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)

    def send(kind: str, value: object) -> None:
        data = pickle.dumps((kind, value))
        replies.write(len(data).to_bytes(8) + data)
        replies.flush()

    threading.Thread(target=listen, daemon=True).start()
    while True:
        function, args, reporting = requests.get()
        options = {"report": lambda value: send("report", value)} if reporting else {}
        try:
            result = function(*args, **options)
            send("returned", asyncio.run(result) if inspect.iscoroutine(result) else result)
        except Exception as error:
            send("raised", error)
