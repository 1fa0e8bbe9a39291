"""Hosted providers are all behind TLS, where pausing a stream works differently."""

import asyncio
import datetime
import ipaddress
import ssl
import sys
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from runwire.models import ModelError
from tests.models.support import ask
from tests.support.fake_model import FakeModel

CLIENT = """
import asyncio, importlib, sys
from runwire.models import resolve_model
from tests.models.support import Recorder, ask

class Ticking(Recorder):
    def next_flush(self):
        self.flush_requests += 1
        return asyncio.sleep(0.05)

async def main():
    model = resolve_model("openai:fake")
    for _ in range(2):
        sink = Ticking()
        print((await ask(model, sink=sink)).message.text, sink.flush_requests > 0)
    await model.close()

importlib.import_module(sys.argv[1]).run(main())
"""


@pytest.fixture
async def secure(tmp_path):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "test.pem").write_bytes(certificate.public_bytes(pem) + private)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(tmp_path / "test.pem")
    async with FakeModel(tls=context) as fake:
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
