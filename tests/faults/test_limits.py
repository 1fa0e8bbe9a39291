"""Input past a limit is refused by name, by a server that would die if it took much memory or time."""

import asyncio
import io
import json
import resource
import socket
import zlib
from contextlib import suppress

import PIL.Image
import psutil
import pytest
from uvicorn import Config
from uvicorn.server import ServerState

from runwire.cli.listening import BoundedConnection
from tests.support.api import cards_of

MIB = 1 << 20


@pytest.fixture
async def capped(server, start):
    api = await start()
    await api.chat("echo").ask()
    process = psutil.Process(server.process.pid)
    process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + 400 * MIB,) * 2)
    process.rlimit(resource.RLIMIT_CPU, (round(sum(process.cpu_times()[:2])) + 20,) * 2)
    yield api
    assert (await api.chat("echo").ask("Still here."))["response"] == "Still here."
    assert "Traceback" not in server.log


async def send_without_end(server, opening, piece):
    """Send until the server answers or hangs up, and give what it said."""
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
    answer = asyncio.create_task(reader.read(1000))
    try:
        writer.write(opening)
        with suppress(ConnectionError):
            for _ in range(64 * MIB // len(piece)):
                writer.write(piece)
                await writer.drain()
                await asyncio.sleep(0)
            raise AssertionError("The server took it all.")
        return await answer
    except ConnectionError:
        # A close with bytes unread is a reset, which can overtake the answer.
        return b""
    finally:
        writer.close()


async def test_bodies(capped):
    chat = capped.chat("echo")
    cases = {
        "RUNWIRE_MAX_BODY_BYTES": b" " * 33 * MIB,
        "RUNWIRE_MAX_MESSAGE_CHARS": {"message": "长" * 1_000_001},
        "nested more than 64 deep": b"[" * 400_000,
        "commas and opening brackets": b"[" + b"{}," * 10_000_000,
        "metadata": {"message": "Hi", "metadata": {"a": "x" * MIB}},
        "at most 20": {"attachments": [{"url": "data:,a"}] * 21},
        "%-escapes": {"attachments": [{"url": "data:," + "%" * 400_000}] * 20},
    }
    for name, body in cases.items():
        data = io.BytesIO(body if isinstance(body, bytes) else json.dumps(body).encode())
        headers = {"Content-Type": "application/json"}
        answer = await capped.request("POST", f"{chat.path}/chat", data=data, headers=headers)
        assert answer.status in (413, 422), name
        assert name in answer.json["detail"]

    async def undeclared():
        for _ in range(33):
            yield b" " * MIB

    answer = await capped.request("POST", f"{chat.path}/chat", data=undeclared(), headers=headers)
    assert answer.problem == (413, "too_large")
    assert (await chat.upload("a.bin", io.BytesIO(bytes(33 * MIB)))).problem == (413, "too_large")
    assert (await capped.request("POST", "/v1/sign-in", data=io.BytesIO(bytes(2 * MIB)))).status == 413
    assert len((await chat.snapshot())["runs"]) == 1

    # Within the limits, and costly only if it were split into its words.
    await chat.ask(attachments=[{"url": "data:;base64," + "AA " * 7_000_000}])


async def test_requests_that_never_come_to_their_body(capped, server):
    chunked = b"POST /healthz HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0"
    for opening, piece in [
        (b"GET /", b"a"),
        (b"GET / HTTP/1.1\r\na: ", b"a"),
        (b"GET / HTTP/1.1", b"\r\na: b"),
    ]:
        answer = await send_without_end(server, opening, piece * 8192)
        assert not answer or b"URL and headers are over" in answer
    await send_without_end(server, chunked, b"\r\ntrailer: a" * 8192)


HALF_A_BODY = b"POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nHalf"


@pytest.mark.parametrize(
    "sent", [b"", b"GET / HTTP/1.1\r\nHalf: a", HALF_A_BODY, b"GET /slow HTTP/1.1\r\n\r\n" + HALF_A_BODY]
)
async def test_a_connection_that_falls_silent_before_its_request_is_whole_is_closed(sent):
    async def app(scope, receive, send):
        if scope["path"] == "/slow":
            await asyncio.sleep(1)
            await send({"type": "http.response.start", "status": 204})
            await send({"type": "http.response.body"})
        while (await receive())["type"] != "http.disconnect":
            pass

    config = Config(app, timeout_keep_alive=0.5, log_config=None, interface="asgi3", ws="none")
    loop = asyncio.get_running_loop()
    async with await loop.create_server(
        lambda: BoundedConnection(config, ServerState(), {}), "127.0.0.1"
    ) as server:
        # Sent before the loop turns, so that a slow machine cannot time it out.
        client = socket.create_connection(server.sockets[0].getsockname())
        client.sendall(sent)
        reader, writer = await asyncio.open_connection(sock=client)
        assert (await reader.read()).startswith(b"HTTP/1.1 204") == (b"slow" in sent)
        writer.close()


async def test_an_image_of_too_many_pixels_is_left_out_and_named(capped):
    PIL.Image.new("RGBA", (1, 1)).save(small := io.BytesIO(), "PNG")
    header = b"IHDR" + (9000).to_bytes(4) * 2 + small.getvalue()[24:29]
    huge = small.getvalue()[:12] + header + zlib.crc32(header).to_bytes(4) + small.getvalue()[33:]
    chat = capped.chat("assistant")

    run = await chat.ask(attachments=[{"fileId": (await chat.upload("huge.png", huge)).json["fileId"]}])

    assert run["status"] == "completed"
    assert "over 64 million pixels" in cards_of(run)[0]["result"]
