"""Hosted providers are all behind TLS, where pausing a stream works differently."""

import asyncio
import sys
from pathlib import Path

import pytest

from runwire.models import ModelError
from tests.models.support import ask
from tests.models.tls import self_signed
from tests.support.fake_model import FakeModel

CLIENT = """
import asyncio, importlib, sys
from runwire.models import resolve_model
from tests.models.support import Recorder, ask

class Ticking(Recorder):
    def before_flush(self, read):
        self.reads.append(asyncio.get_running_loop().call_later(0.05, read))

async def main():
    model = resolve_model("openai:fake")
    for _ in range(2):
        sink = Ticking()
        print((await ask(model, sink=sink)).message.text, bool(sink.reads))
    await model.close()

importlib.import_module(sys.argv[1]).run(main())
"""


@pytest.fixture
async def secure(tmp_path):
    async with FakeModel(tls=self_signed(tmp_path / "test.pem")) as fake:
        yield fake


async def test_an_untrusted_certificate_is_refused(secure, closing):
    with pytest.raises(ModelError, match="not trusted"):
        await ask(closing(secure.model()))
    assert secure.requests == []


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
async def test_a_slow_stream_arrives_whole_and_its_connection_is_reused(secure, tmp_path, monkeypatch, loop):
    # A process of its own, because aiohttp reads the trusted certificates when it is imported.
    for name, value in {**secure.env, "SSL_CERT_FILE": str(tmp_path / "test.pem"), "no_proxy": "*"}.items():
        monkeypatch.setenv(name, value)
    secure.delay = 0.02
    secure.respond = lambda body: list("0123456789" * 3)
    client = await asyncio.create_subprocess_exec(
        sys.executable, "-c", CLIENT, loop, stdout=asyncio.subprocess.PIPE, cwd=Path(__file__).parents[2]
    )
    output, _ = await client.communicate()
    assert output.decode().split() == ["0123456789" * 3, "True"] * 2
    assert len(secure.connections) == 1
