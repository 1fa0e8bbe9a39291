"""Downloading from an address that someone else chose, without letting them reach our own network."""

import asyncio
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

import aiohttp
from yarl import URL

Network = IPv4Network | IPv6Network

_MOST_REDIRECTS = 5
_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# What `is_global` passes, in some versions of Python: protocol assignments, 6to4, and Azure's host address.
_NOT_PUBLIC = [ip_network(text) for text in ("192.0.0.0/24", "2002::/16", "168.63.129.16/32")]


class FetchError(Exception):
    """The message names the host and the cause, and never the path or query, which may hold a token."""

    def __init__(self, message: str, *, too_large: bool = False, retryable: bool = False) -> None:
        super().__init__(message)
        self.too_large = too_large
        self.retryable = retryable


@dataclass(frozen=True, slots=True)
class Download:
    data: bytes
    media_type: str
    # From `Content-Disposition`, or else the end of the path. It may be empty.
    name: str


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        if address in _NAT64:
            return is_public(IPv4Address(address.packed[-4:]))
        if address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not address.is_multicast and not any(address in n for n in _NOT_PUBLIC)


async def download(
    url: str,
    *,
    max_bytes: int,
    timeout: float = 30,
    allow: Sequence[Network] = (),
    headers: Mapping[str, str] | None = None,
    plain_http: bool = False,
) -> Download:
    """Get a URL, or raise `FetchError`. No proxy is used, since the address could not then be checked.

    Args:
        allow: Networks that may be reached though they are not public, over `http:` too.
        headers: Sent to the URL's own origin only, not to where it redirects.
        plain_http: Take `http:` URLs of public hosts too.
    """
    schemes = ("https", "http") if plain_http or allow else ("https",)
    first = target = _parse(url, schemes)
    try:
        async with asyncio.timeout(timeout):
            for _ in range(_MOST_REDIRECTS + 1):
                guard = _Guard(allow, public=plain_http or target.scheme == "https")
                own = headers if target.origin() == first.origin() else None
                found = await _get(target, own, guard, max_bytes)
                if isinstance(found, Download):
                    return found
                target = _parse(found, schemes, target)
    except TimeoutError:
        raise FetchError(f"{target.host} took longer than {timeout:g} s.", retryable=True) from None
    raise FetchError(f"{first.host} redirects more than {_MOST_REDIRECTS} times.")


def _parse(text: str, schemes: Sequence[str], base: URL | None = None) -> URL:
    try:
        url = base.join(URL(text)) if base else URL(text)
        if url.scheme in schemes and url.host:
            return url
    except ValueError:
        pass
    raise FetchError(f"{base.host} redirects to no https: URL." if base else "It is not a valid https: URL.")


class _Guard:
    """Makes the sockets. It sees the very address to be connected to, so no DNS answer can slip by."""

    def __init__(self, allow: Sequence[Network], *, public: bool) -> None:
        self._allow = allow
        self._public = public
        self.passed = False
        self.refusal = ""

    def __call__(self, info: aiohttp.AddrInfoType) -> socket.socket:
        family, kind, protocol, _, (host, *_) = info
        address = ip_address(host)
        if any(address in network for network in self._allow) or (self._public and is_public(address)):
            self.passed = True
            return socket.socket(family, kind, protocol)
        self.refusal = "needs an https: URL" if is_public(address) else "is not a public address"
        raise PermissionError(self.refusal)


async def _get(url: URL, headers: Mapping[str, str] | None, guard: _Guard, max_bytes: int) -> Download | str:
    """The content, or where it has moved to."""
    too_large = FetchError(f"The file at {url.host} is over {max_bytes} bytes.", too_large=True)
    try:
        async with (
            aiohttp.ClientSession(connector=aiohttp.TCPConnector(socket_factory=guard)) as http,
            http.get(url, headers=headers, allow_redirects=False) as response,
        ):
            status = response.status
            if status in (301, 302, 303, 307, 308) and "location" in response.headers:
                return response.headers["location"]
            if status != 200:
                raise FetchError(f"{url.host} answered {status}.", retryable=status == 429 or status >= 500)
            if (response.content_length or 0) > max_bytes:
                raise too_large
            data = bytearray()
            async for piece in response.content.iter_chunked(1 << 16):
                data += piece
                if len(data) > max_bytes:
                    raise too_large
            named = response.content_disposition
            return Download(bytes(data), response.content_type, (named and named.filename) or url.name)
    except aiohttp.ClientSSLError:
        raise FetchError(f"{url.host} has no valid TLS certificate.") from None
    except ValueError:
        raise FetchError("It is not a valid https: URL.") from None
    except (aiohttp.ClientError, OSError) as error:
        if guard.refusal and not guard.passed:
            raise FetchError(f"{url.host} {guard.refusal} (see RUNWIRE_FETCH_ALLOW).") from None
        cause = type(error).__name__
        raise FetchError(f"The download from {url.host} failed ({cause}).", retryable=True) from None
