"""The connection to an OpenAI-compatible model."""

import asyncio
import io
import os
import re
import time
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from typing import Any, Unpack

import aiohttp
from yarl import URL

from runwire.models import failures
from runwire.models.base import ModelError, ModelRequest
from runwire.models.draft import Draft
from runwire.models.openai.decoder import Decoder
from runwire.models.openai.endpoint import PROVIDERS, find_key, find_proxy, find_url
from runwire.models.openai.request import encode_request
from runwire.models.remote import Limits, RemoteModel, Watchdog
from runwire.protocol.errors import SetupError
from runwire.protocol.messages import Reply
from runwire.protocol.text import keep_secret

_MAX_ERROR_BODY = 64 << 10
# Seconds to wait for the rest of a response once its outcome is known.
_GRACE = 2
# A stream is slow once it has run for this many seconds, while its reads stay under this many bytes.
_SLOW_AFTER = 0.1
_SMALL_READ = 16 << 10
# Open models whose chat template writes the `<think>` itself.
_STARTS_IN_THINKING = re.compile(r"deepseek-r1|qwq|qwen3.*-thinking", re.IGNORECASE)


class OpenAIModel(RemoteModel):
    """A model behind the Chat Completions API.

    `base_url`, `api_key` and `proxy` default to the environment's, read at `start`; "" means no key or no
    proxy. `params` join every request's body, and a `None` there removes a field.
    """

    def __init__(
        self,
        model: str,
        *,
        provider: str = "openai",
        base_url: str | None = None,
        api_key: str | None = None,
        proxy: str | None = None,
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        starts_in_thinking: bool | None = None,
        **limits: Unpack[Limits],
    ) -> None:
        super().__init__(f"{provider}:{model}", **limits)
        if provider not in PROVIDERS:
            raise SetupError(f"Unknown provider {provider!r}. Use one of {', '.join(PROVIDERS)}.")
        self._provider = PROVIDERS[provider]
        self._base_url = base_url
        self._api_key = api_key
        self._proxy = proxy
        self._headers = dict(headers or {})
        body = {"model": model, "stream": True, "stream_options": {"include_usage": True}, **(params or {})}
        self._params = {name: value for name, value in body.items() if value is not None}
        if starts_in_thinking is None and _STARTS_IN_THINKING.search(model):
            starts_in_thinking = True
        self._starts_in_thinking = starts_in_thinking
        self._session: aiohttp.ClientSession | None = None
        self._url = URL()
        self._origin = ""

    async def start(self) -> None:
        if self._session is None:
            self._session = self._open()

    async def close(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            await session.close()

    def _open(self) -> aiohttp.ClientSession:
        self._url = find_url(self._provider, self._base_url)
        self._origin = f"{self._url.host}/{self._params['model']}"
        # Compression makes gateways hold tokens back.
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity", "User-Agent": "runwire"}
        if key := find_key(self._provider, self._api_key, self._url):
            headers["Authorization"] = f"Bearer {key}"
        for name, value in self._headers.items():
            headers[name.title()] = value
            if re.search("auth|key|token|secret", name, re.IGNORECASE):
                keep_secret(value.removeprefix("Bearer "))
        return aiohttp.ClientSession(
            proxy=find_proxy(self._url, self._proxy),
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=60),
            headers=headers,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(connect=self.connect_timeout),
        )

    async def attempt(self, request: ModelRequest, draft: Draft) -> Reply:
        if self._session is None:
            self._session = self._open()
        body = encode_request(request, self._params, self._origin)
        decoder = Decoder(self.name, draft, self._starts_in_thinking)
        watchdog = Watchdog(self.first_token_timeout)
        response = None
        try:
            async with watchdog:
                # aiohttp wants a large body as a file, to send it in pieces.
                payload = body if len(body) < 1 << 20 else io.BytesIO(body)
                response = await self._session.post(self._url, data=payload, allow_redirects=False)
                if response.status != 200:
                    raise failures.refusal(
                        self.name, response.status, await _excerpt(response), response.headers
                    )
                await self._read(response, decoder, draft, watchdog)
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            # After the finish reason, only the token counts can be missing.
            if not decoder.finish_reason:
                raise self._explain(error, watchdog, answered=response is not None) from None
        finally:
            if response is not None:
                _let_go(response, reusable=decoder.done)
        return decoder.reply(self._origin)

    async def _read(
        self, response: aiohttp.ClientResponse, decoder: Decoder, draft: Draft, watchdog: Watchdog
    ) -> None:
        slow_from = None
        while data := await response.content.readany():
            size = draft.size
            decoder.feed(data)
            if decoder.done:
                return
            if decoder.finish_reason:
                if draft.size > size or watchdog.seconds > _GRACE:
                    watchdog.allow(min(_GRACE, self.idle_timeout))
            # Comments and empty deltas show that a gateway is alive, not that the model is.
            elif draft.size > size:
                watchdog.allow(self.idle_timeout)
                if draft.shown and len(data) < _SMALL_READ:
                    now = time.monotonic()
                    slow_from = slow_from or now + _SLOW_AFTER
                    if now > slow_from and (flush := draft.sink.next_flush()) is not None:
                        _pause_until(flush, response)
        decoder.end_of_body()

    def _explain(self, error: Exception, watchdog: Watchdog, *, answered: bool) -> ModelError:
        """aiohttp's own messages are not passed on: they quote addresses and headers whole."""
        place = f"{self.name} at {self._url.origin()}"
        match error:
            case aiohttp.ConnectionTimeoutError():
                cause = f"no connection within {self.connect_timeout:g} s"
            case TimeoutError():
                return failures.timed_out(self.name, watchdog.seconds)
            case aiohttp.ClientConnectorCertificateError():
                return ModelError(f"The certificate of {place} is not trusted.", code="model_unreachable")
            case aiohttp.ClientSSLError():
                return ModelError(f"TLS failed with {place}; is it plain http?", code="model_unreachable")
            case aiohttp.ClientHttpProxyError():
                cause = f"the proxy answered HTTP {error.status}"
            case aiohttp.ClientProxyConnectionError():
                cause = "the proxy cannot be reached"
            case aiohttp.ClientConnectorDNSError():
                cause = "no such host"
            case aiohttp.ClientConnectorError():
                cause = os.strerror(error.errno).lower() if error.errno else "the connection failed"
            case aiohttp.ClientResponseError():
                cause = "it does not speak HTTP"
            case _:
                # With no answer at all, it is most often a pooled connection that the server had just closed.
                return failures.cut_off(self.name, wait=None if answered else self.retry_delay / 10)
        return failures.Transient(f"Cannot reach {place}: {cause}.", code="model_unreachable")


async def _excerpt(response: aiohttp.ClientResponse) -> bytes:
    """As much of an error's body as comes promptly. The status is the news."""
    body = b""
    with suppress(aiohttp.ClientError, OSError):
        async with asyncio.timeout(_GRACE):
            while data := await response.content.read(_MAX_ERROR_BODY - len(body)):
                body += data
    return body


def _pause_until(flush: Awaitable[None], response: aiohttp.ClientResponse) -> None:
    """Let tokens gather in the kernel, so that one wake-up reads them all."""
    transport = response.connection and response.connection.transport

    def resume(_: object) -> None:
        if transport and not transport.is_closing():
            transport.resume_reading()

    if transport and not transport.is_closing():
        transport.pause_reading()
    # A callback, because awaiting would wake this task twice, and cancelling it would cancel a shared future.
    asyncio.ensure_future(flush).add_done_callback(resume)


def _let_go(response: aiohttp.ClientResponse, *, reusable: bool) -> None:
    if reusable and not response.content.is_eof():
        # aiohttp pools the connection when the body ends, just after `[DONE]`. The reply need not wait.
        timer = asyncio.get_running_loop().call_later(_GRACE, response.close)
        response.content.on_eof(timer.cancel)
    else:
        response.close()
