"""The connection to an OpenAI-compatible model."""

import io
import os
import re
from collections.abc import Awaitable, Mapping
from typing import Any, Unpack

import aiohttp
from yarl import URL

from runwire.models import failures
from runwire.models.base import ModelError, ModelRequest
from runwire.models.draft import Draft
from runwire.models.openai.body import connector, read_body
from runwire.models.openai.decoder import Decoder
from runwire.models.openai.endpoint import PROVIDERS, find_key, find_proxy, find_url
from runwire.models.openai.reading import GRACE, SMALL_READ, Valve, let_go, read_excerpt
from runwire.models.openai.request import encode_request
from runwire.models.remote import Limits, RemoteModel, Watchdog
from runwire.protocol.errors import SetupError
from runwire.protocol.messages import Reply
from runwire.protocol.text import keep_secret

# Open models whose chat template writes the `<think>` itself.
_STARTS_IN_THINKING = re.compile(r"deepseek-r1|qwq|qwen3.*-thinking", re.IGNORECASE)
# They serve only their own models, whose thinking never comes in the text.
_CLOSED_HOSTS = ("api.openai.com", "api.deepseek.com")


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
            connector=connector(),
            headers=headers,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(connect=self.connect_timeout),
        )

    async def attempt(self, request: ModelRequest, draft: Draft) -> Reply:
        if self._session is None:
            self._session = self._open()
        body = encode_request(request, self._params, self._origin)
        guard = request.guard_thinking and self._url.host not in _CLOSED_HOSTS
        decoder = Decoder(self.name, draft, self._starts_in_thinking, guard)
        watchdog = Watchdog(self.first_token_timeout)
        response = None
        try:
            async with watchdog:
                response = await self._post(self._session, body)
                if response.status != 200:
                    raise failures.refusal(
                        self.name, response.status, await read_excerpt(response.content), response.headers
                    )
                await self._read(response, decoder, draft, watchdog)
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            # After the finish reason, only the token counts can be missing.
            if not decoder.finish_reason:
                raise self._explain(error, watchdog) from None
        finally:
            if response is not None:
                let_go(response, reusable=decoder.done)
        return decoder.reply(self._origin)

    async def _post(self, session: aiohttp.ClientSession, body: bytes) -> aiohttp.ClientResponse:
        def send() -> Awaitable[aiohttp.ClientResponse]:
            # aiohttp wants a large body as a file, to send it in pieces.
            payload = body if len(body) < 1 << 20 else io.BytesIO(body)
            return session.post(self._url, data=payload, allow_redirects=False)

        try:
            return await send()
        except aiohttp.ClientConnectorError:
            raise
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, aiohttp.ClientConnectionResetError):
            # The server had just closed a pooled connection, as llama.cpp does after every stream.
            return await send()

    async def _read(
        self, response: aiohttp.ClientResponse, decoder: Decoder, draft: Draft, watchdog: Watchdog
    ) -> None:
        valve = Valve(response, draft.sink)

        def take(data: bytes) -> bool:
            size = draft.size
            decoder.feed(data)
            if decoder.done:
                return True
            if decoder.finish_reason:
                # Only the token counts are still to come, and some servers then leave the body open.
                if draft.size > size or watchdog.seconds > GRACE:
                    watchdog.allow(min(GRACE, self.idle_timeout))
            # Comments and empty deltas show that a gateway is alive, not that the model is.
            elif draft.size > size:
                watchdog.allow(self.idle_timeout)
                if draft.shown and draft.sink.merges and len(data) < SMALL_READ:
                    valve.trickled()
            return False

        await read_body(response, take)
        if not decoder.done:
            decoder.end_of_body()

    def _explain(self, error: Exception, watchdog: Watchdog) -> ModelError:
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
                return failures.cut_off(self.name)
        return failures.Transient(f"Cannot reach {place}: {cause}.", code="model_unreachable")
