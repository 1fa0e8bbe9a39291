"""The model that every target talks to: OpenAI-compatible, on loopback, and as cheap as can be.

The last user message says what to answer (see `Prompt`). Each token is a write of its own, as with real
providers. `GET /sent` gives, and forgets, the time at which each token left.
"""

import asyncio
import itertools
import re
import sys
import time
from dataclasses import astuple, dataclass

import httptools
import msgspec
import uvloop

TOKEN_CHARS = 5
_PROMPT = re.compile(rb"Answer (\d+) in (\d+) tokens at (\d+) a second, (\w+), after (\d+) calls of (\d+)")
_CHINESE = str.maketrans(" 0123456789", "、零一二三四五六七八九")
_CALLS_PER_ROUND = 10


@dataclass(frozen=True)
class Prompt:
    number: int
    tokens: int
    # Tokens a second, or 0 for all at once.
    rate: int
    # `plain`, `chinese`, or `thinking`, which thinks the answer before it says it.
    style: str = "plain"
    # How often to call the tool `fetch` first, and for how many characters.
    calls: int = 0
    size: int = 0

    def __str__(self) -> str:
        return "Answer {} in {} tokens at {} a second, {}, after {} calls of {}.".format(*astuple(self))

    @classmethod
    def find(cls, request: bytes) -> "Prompt":
        found = _PROMPT.match(request, request.rindex(b"Answer ")).groups()
        return cls(*(int(value) if value.isdigit() else value.decode() for value in found))

    def answer(self) -> list[str]:
        """Different for each prompt, so that a swapped, repeated or missing token shows."""
        tokens = [f" {(self.number * 7919 + index) % 10_000:04}" for index in range(self.tokens)]
        return [token.translate(_CHINESE) for token in tokens] if self.style == "chinese" else tokens


def _chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


_EVENT = (
    b'data: {"id":"chatcmpl-bench","object":"chat.completion.chunk","created":1700000000,'
    b'"model":"bench","choices":%b}\n\n'
)
_DELTA = _EVENT % b'[{"index":0,"delta":{%b},"finish_reason":null}]'
_STOP = _EVENT % b'[{"index":0,"delta":{},"finish_reason":"stop"}]'
_CALL = b'"tool_calls":[{"index":%d,"id":"c%d","function":{"name":"fetch","arguments":"{\\"size\\":%d}"}}]'
_USAGE = _EVENT % b'[],"usage":{"prompt_tokens":10,"completion_tokens":%d,"total_tokens":%d}'
_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: %b\r\nTransfer-Encoding: chunked\r\n\r\n"


class _Connection(asyncio.Protocol):
    def __init__(self, sent: dict[int, list[float]]) -> None:
        self._sent = sent
        self._parser = httptools.HttpRequestParser(self)
        self._body: list[bytes] = []

    def connection_made(self, transport) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, body: bytes) -> None:
        self._body.append(body)

    def on_message_complete(self) -> None:
        body, self._body = b"".join(self._body), []
        if self._parser.get_method() == b"POST":
            self._answering = asyncio.create_task(
                self._answer(Prompt.find(body), body.count(b'"role":"tool"'))
            )
        else:
            times = _chunk(msgspec.json.encode(self._sent))
            self._transport.write(_HEAD % b"application/json" + times + _chunk(b""))
            self._sent.clear()

    def connection_lost(self, error) -> None:
        if answering := getattr(self, "_answering", None):
            answering.cancel()

    async def _answer(self, prompt: Prompt, results: int) -> None:
        write, began = self._transport.write, time.monotonic()
        times = self._sent[prompt.number] = []
        write(_HEAD % b"text/event-stream" + _chunk(_DELTA % b'"role":"assistant","content":""'))
        if calls := range(min(prompt.calls - results, _CALLS_PER_ROUND)):
            for index in calls:
                write(_chunk(_DELTA % (_CALL % (index, index, prompt.size))))
        else:
            fields = [b"reasoning_content"] * (prompt.style == "thinking") + [b"content"]
            for index, (field, token) in enumerate(itertools.product(fields, prompt.answer())):
                # Even unpaced, let the loop turn: it would merge the writes of one turn into one.
                await asyncio.sleep(prompt.rate and began + index / prompt.rate - time.monotonic())
                times.append(time.monotonic())
                write(_chunk(_DELTA % b'"%b":"%b"' % (field, token.encode())))
        usage = _USAGE % (prompt.tokens, prompt.tokens + 10)
        write(_chunk(_STOP + usage + b"data: [DONE]\n\n") + _chunk(b""))


async def _serve(port: int) -> None:
    sent: dict[int, list[float]] = {}
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: _Connection(sent), "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1])))
