"""The model that every target talks to: OpenAI-compatible, on loopback, and as cheap as can be.

The last user message says what to answer (see `Prompt`). Each token is a write of its own, as with real
providers. `GET /sent` gives, and forgets, the time at which each token left.
"""

import asyncio
import re
import sys
import time
from dataclasses import dataclass

import httptools
import msgspec
import uvloop

TOKEN_CHARS = 5


@dataclass(frozen=True)
class Prompt:
    number: int
    tokens: int
    # Tokens a second, or 0 for all at once.
    rate: int

    def __str__(self) -> str:
        return f"Answer {self.number} in {self.tokens} tokens at {self.rate} a second."

    @classmethod
    def find(cls, request: bytes) -> "Prompt":
        return cls(*map(int, re.findall(rb"Answer (\d+) in (\d+) tokens at (\d+) a second", request)[-1]))

    def answer(self) -> list[str]:
        """Different for each prompt, so that a swapped, repeated or missing token shows."""
        return [f" {(self.number * 7919 + index) % 10_000:04}" for index in range(self.tokens)]


def _chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


_EVENT = (
    b'data: {"id":"chatcmpl-bench","object":"chat.completion.chunk","created":1700000000,'
    b'"model":"bench","choices":%b}\n\n'
)
_DELTA = _EVENT % b'[{"index":0,"delta":{%b},"finish_reason":null}]'
_STOP = _EVENT % b'[{"index":0,"delta":{},"finish_reason":"stop"}]'
_USAGE = _EVENT % b'[],"usage":{"prompt_tokens":10,"completion_tokens":%d,"total_tokens":%d}'
_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: %b\r\nTransfer-Encoding: chunked\r\n\r\n"


class _Connection(asyncio.Protocol):
    def __init__(self, sent: dict[int, list[float]]) -> None:
        self._sent = sent
        self._parser = httptools.HttpRequestParser(self)
        self._body = b""

    def connection_made(self, transport) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        body, self._body = self._body, b""
        if self._parser.get_method() == b"POST":
            self._answering = asyncio.create_task(self._answer(Prompt.find(body)))
        else:
            times = _chunk(msgspec.json.encode(self._sent))
            self._transport.write(_HEAD % b"application/json" + times + _chunk(b""))
            self._sent.clear()

    def connection_lost(self, error) -> None:
        if answering := getattr(self, "_answering", None):
            answering.cancel()

    async def _answer(self, prompt: Prompt) -> None:
        write, began = self._transport.write, time.monotonic()
        times = self._sent[prompt.number] = []
        write(_HEAD % b"text/event-stream" + _chunk(_DELTA % b'"role":"assistant","content":""'))
        for index, token in enumerate(prompt.answer()):
            # Even unpaced, let the loop turn: it would merge the writes of one turn into one.
            await asyncio.sleep(prompt.rate and began + index / prompt.rate - time.monotonic())
            times.append(time.monotonic())
            write(_chunk(_DELTA % b'"content":"%b"' % token.encode()))
        usage = _USAGE % (prompt.tokens, prompt.tokens + 10)
        write(_chunk(_STOP + usage + b"data: [DONE]\n\n") + _chunk(b""))


async def _serve(port: int) -> None:
    sent: dict[int, list[float]] = {}
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: _Connection(sent), "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1])))
