"""The URL guard. Addresses are only classified; every connection is to this test's own loopback servers."""

import asyncio
import gzip
import os
import socket
import sys
from ipaddress import ip_address, ip_network

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from runwire.fetching import Download, FetchError, download, is_public
from tests.models.tls import self_signed

OURS = [ip_network("127.0.0.1")]


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "127.9.9.9", "0.0.0.0", "10.0.0.1", "172.16.0.1", "192.168.1.1", "100.64.0.1"),
        *("169.254.169.254", "100.100.100.200", "168.63.129.16", "192.0.0.192", "198.18.0.1", "224.0.0.1"),
        *("240.0.0.1", "255.255.255.255", "::", "::1", "fe80::1", "fc00::1", "fd00:ec2::254", "fec0::1"),
        *("ff0e::1", "::ffff:127.0.0.1", "::127.0.0.1", "64:ff9b::a00:1", "2002:7f00:1::", "2001::1"),
    ],
)
def test_addresses_that_are_not_public(address):
    assert not is_public(ip_address(address))


@pytest.mark.parametrize("address", ["8.8.8.8", "172.32.0.1", "2606:4700::1111", "64:ff9b::808:808"])
def test_addresses_that_are(address):
    assert is_public(ip_address(address))


class Site(TestServer):
    def __init__(self):
        app = web.Application()
        app.router.add_get("/{what}", self._answer)
        super().__init__(app)
        self.seen = []

    def at(self, what, **query):
        return str(self.make_url(f"/{what}").with_query(query))

    async def _answer(self, request):
        self.seen.append(request)
        match request.match_info["what"]:
            case "moved":
                raise web.HTTPFound(request.query.get("to", "/moved"))
            case "missing":
                raise web.HTTPNotFound
            case "packed":
                return web.Response(body=gzip.compress(bytes(10**6)), headers={"Content-Encoding": "gzip"})
            case "endless" | "stalled" as what:
                await (response := web.StreamResponse()).prepare(request)
                for _ in range(1000 if what == "endless" else 1):
                    await response.write(bytes(1000))
                await asyncio.Event().wait()
        return web.Response(body=b"hello", content_type="text/plain")


@pytest.fixture
async def site():
    async with Site() as server:
        yield server


@pytest.fixture
def trap():
    """A listener on a second loopback address, which nothing may connect to."""
    with socket.create_server(("127.0.0.2", 0)) as listener:
        yield listener.getsockname()[1]
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


async def test_a_private_address_is_refused_however_it_is_written(trap):
    for host in ("127.0.0.2", "[::ffff:127.0.0.2]", "2130706434", "0x7f.0.0.2", "127.2", "user@127.0.0.2"):
        with pytest.raises(FetchError, match=r"not a public address|not a valid"):
            await download(f"https://{host}:{trap}/", max_bytes=100)


async def test_a_name_is_judged_by_what_it_resolves_to(site):
    with pytest.raises(FetchError, match="localhost is not a public address"):
        await download(f"http://localhost:{site.port}/a", max_bytes=100, plain_http=True)
    assert site.seen == []
    assert (await download(f"http://localhost:{site.port}/a", max_bytes=100, allow=OURS)).data == b"hello"


async def test_each_redirect_is_checked_and_headers_stay_with_their_origin(site, trap):
    with pytest.raises(FetchError, match="not a public address"):
        await download(site.at("moved", to=f"https://127.0.0.2:{trap}/"), max_bytes=100, allow=OURS)
    async with Site() as other:
        url = site.at("moved", to=other.at("a.txt"))
        found = await download(url, max_bytes=100, allow=OURS, headers={"X-Key": "k"})
    assert found == Download(b"hello", "text/plain", "a.txt")
    assert ("X-Key" in site.seen[-1].headers, "X-Key" in other.seen[0].headers) == (True, False)


@pytest.mark.parametrize(
    ("what", "query", "cause"),
    [
        ("moved", {}, "redirects more than 5"),
        ("moved", {"to": "file:///nowhere"}, "redirects to no https"),
        ("missing", {"token": "hush"}, "answered 404"),
        ("packed", {}, "over 5000 bytes"),
        ("endless", {}, "over 5000 bytes"),
        ("stalled", {}, "took longer"),
    ],
)
async def test_limits_and_failures_are_named_without_the_query(site, what, query, cause):
    timeout = 0.2 if what == "stalled" else 60
    with pytest.raises(FetchError, match=cause) as raised:
        await download(site.at(what, **query), max_bytes=5000, timeout=timeout, allow=OURS)
    assert "hush" not in str(raised.value)


async def test_https_needs_a_trusted_certificate(tmp_path):
    await (site := Site()).start_server(ssl=self_signed(tmp_path / "test.pem"))
    async with site:
        with pytest.raises(FetchError, match="no valid TLS certificate"):
            await download(site.at("a"), max_bytes=100, allow=OURS)
        # A process of its own, because aiohttp reads the trusted certificates when it is imported.
        code = (
            "import asyncio, ipaddress, sys; from runwire.fetching import download;"
            "ours = [ipaddress.ip_network('127.0.0.1')];"
            "print(asyncio.run(download(sys.argv[1], max_bytes=100, allow=ours)).data)"
        )
        env = os.environ | {"SSL_CERT_FILE": str(tmp_path / "test.pem")}
        client = await asyncio.create_subprocess_exec(
            sys.executable, "-c", code, site.at("a"), env=env, stdout=asyncio.subprocess.PIPE
        )
        assert (await client.communicate())[0].strip() == b"b'hello'"


async def test_only_https_is_taken_by_default(site):
    for url in (site.at("a"), "file:///nowhere", "https://", "https://[", ""):
        with pytest.raises(FetchError, match="not a valid https"):
            await download(url, max_bytes=100)
    assert site.seen == []
