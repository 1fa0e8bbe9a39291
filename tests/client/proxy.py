"""A loopback proxy that breaks connections as it is told to."""

import asyncio
from collections import deque
from contextlib import suppress
from dataclasses import dataclass


@dataclass
class Cut:
    """Pass on this many bytes of the response. Then hang up, or say no more."""

    after: int
    silent: bool = False


def response(status, body=b"", **headers):
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} X\r\n{lines}connection: close\r\n\r\n".encode() + body


class Proxy:
    """Each request takes the next of `faults`: a `Cut`, bytes to answer with, or `None` for no fault."""

    def __init__(self, url):
        self.faults = deque()
        self.requests = []
        self._port = int(url.rpartition(":")[2])
        self._tasks = []

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _accept(self, reader, writer):
        self._tasks.append(asyncio.create_task(self._serve(reader, writer)))
        self._tasks[-1].add_done_callback(lambda _: writer.close())

    async def _serve(self, reader, writer):
        with suppress(OSError, asyncio.IncompleteReadError):
            head = await reader.readuntil(b"\r\n\r\n")
            length = head.lower().partition(b"content-length:")[2].partition(b"\r")[0]
            body = await reader.readexactly(int(length or 0))
            self.requests.append(head.decode() + body.decode())
            fault = self.faults.popleft() if self.faults else None
            if isinstance(fault, bytes):
                writer.write(fault)
                return
            await self._relay(head[:-2] + b"connection: close\r\n\r\n" + body, writer, fault or Cut(2**30))
            if fault and fault.silent:
                await reader.read()

    async def _relay(self, request, writer, cut):
        source, server = await asyncio.open_connection("127.0.0.1", self._port)
        try:
            server.write(request)
            left = cut.after
            while data := await source.read(65536):
                writer.write(data[:left])
                if (left := left - len(data)) <= 0:
                    return
        finally:
            server.close()
