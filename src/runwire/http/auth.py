"""Working out who a request is from. Whatever is not recognised is refused."""

import asyncio
import hmac
import inspect
import ipaddress
import logging
import os
import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from starlette.requests import Request

from runwire.protocol.errors import Problem, SetupError
from runwire.protocol.text import keep_secret, mend
from runwire.protocol.users import DEFAULT_TENANT, OPERATOR, RESERVED, User
from runwire.settings import Settings

log = logging.getLogger("runwire")

# Gives the caller, or an end user's id, or `None` for a stranger.
AuthFunction = Callable[[Request], User | str | Awaitable[User | str | None] | None]

_KEY_HOLDER = User(OPERATOR, operator=True)
_PUBLIC_KEY_ALGORITHMS = [
    "RS256",
    "RS384",
    "RS512",
    "PS256",
    "PS384",
    "PS512",
    "ES256",
    "ES384",
    "ES512",
    "EdDSA",
]


class Access:
    def __init__(self, settings: Settings, custom: AuthFunction | None = None) -> None:
        self._settings = settings
        self._custom = custom
        self._key = settings.api_key.get_secret_value() if settings.api_key else None
        # Where the key is kept, if Runwire made it.
        self.key_file: Path | None = None
        if not (self._key or custom or settings.no_auth):
            self.key_file = settings.key_file
            self._key = _stored_key(self.key_file)
        self._jwt_secret = settings.jwt_secret.get_secret_value() if settings.jwt_secret else None
        for secret in filter(None, (self._key, self._jwt_secret)):
            keep_secret(secret)
        self._jwks: Any = None
        if settings.jwks_url:
            import jwt

            self._jwks = jwt.PyJWKClient(settings.jwks_url, timeout=5)

    async def authenticate(self, request: Request) -> User:
        user = await self._identify(request)
        if (name := request.headers.get("runwire-user")) is None:
            return user
        if not user.operator:
            raise Problem("forbidden", "Only an operator may use the Runwire-User header.")
        # Starlette reads headers as Latin-1, and a token's `sub` is UTF-8.
        if not _is_name(name := name.encode("latin-1").decode(errors="replace")):
            raise Problem(
                "invalid_request", f"Runwire-User must be 1 to 256 characters, not led by {RESERVED}."
            )
        return User(name, user.tenant)

    async def _identify(self, request: Request) -> User:
        if self._settings.no_auth:
            self._refuse_strangers(request)
            return _KEY_HOLDER
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        if token and self._key and hmac.compare_digest(token.encode(), self._key.encode()):
            return _KEY_HOLDER
        if self._custom and (user := await self._ask_custom(self._custom, request, by_cookie=not token)):
            return user
        if token.count(".") == 2 and (self._jwt_secret or self._jwks):
            return await self._verify(token)
        why = (
            "The key or token is not valid." if token else "Send a key or token as 'Authorization: Bearer …'."
        )
        raise Problem("unauthorized", why)

    async def _ask_custom(self, custom: AuthFunction, request: Request, *, by_cookie: bool) -> User | None:
        # A browser adds cookies to any site's requests, so such a write must come from our own pages.
        foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if by_cookie and foreign and request.method != "GET" and not self._is_allowed_origin(request):
            raise Problem("forbidden", "This origin is not in RUNWIRE_CORS_ORIGINS.")
        found = custom(request)
        user = await found if inspect.isawaitable(found) else found
        if not user:
            return None
        user = User(user) if isinstance(user, str) else user
        if not (isinstance(user, User) and _is_name(user.id) and _is_name(user.tenant)):
            raise TypeError(f"`auth` must give a User or an id, as a str that is not led by {RESERVED}.")
        return user

    async def _verify(self, token: str) -> User:
        import jwt  # It brings in `cryptography`, which a server with no tokens need not load.

        settings = self._settings
        try:
            if self._jwt_secret and not (
                self._jwks and jwt.get_unverified_header(token).get("alg") != "HS256"
            ):
                key, algorithms = self._jwt_secret, ["HS256"]
            else:
                found = await asyncio.to_thread(self._jwks.get_signing_key_from_jwt, token)
                key, algorithms = found, _PUBLIC_KEY_ALGORITHMS
            claims = jwt.decode(
                token,
                key,
                algorithms,
                options={"require": ["exp", "sub"], "verify_iat": False},
                audience=settings.jwt_audience,
                issuer=settings.jwt_issuer,
            )
        except jwt.PyJWKClientConnectionError:
            raise Problem("unavailable", "The key set at RUNWIRE_JWKS_URL cannot be fetched.") from None
        except jwt.InvalidAudienceError:
            raise Problem("unauthorized", "The token's `aud` does not match RUNWIRE_JWT_AUDIENCE.") from None
        except jwt.PyJWTError as error:
            raise Problem("unauthorized", f"The token is not valid: {error}.") from None
        tenant = claims.get("tenant", DEFAULT_TENANT)
        if not (_is_name(claims["sub"]) and _is_name(tenant)):
            raise Problem(
                "unauthorized", f"`sub` and `tenant` must be 1 to 256 characters, not led by {RESERVED}."
            )
        return User(claims["sub"], tenant, claims.get("role") == "operator")

    def _refuse_strangers(self, request: Request) -> None:
        """With no key, all that keeps out a web page that the user happens to visit is these headers."""
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not (request.client and is_loopback(request.client.host) and is_loopback(_hostname(host))):
            raise Problem("forbidden", "Without authentication, only loopback is served.")
        if origin and origin.partition("://")[2] != host and not self._is_allowed_origin(request):
            raise Problem("forbidden", "Without authentication, other origins are refused.")

    def _is_allowed_origin(self, request: Request) -> bool:
        return request.headers.get("origin") in self._settings.cors_origins


def _is_name(name: object) -> bool:
    return isinstance(name, str) and 0 < len(name) <= 256 and name[0] != RESERVED and mend(name) == name


def _hostname(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _stored_key(path: Path) -> str:
    try:
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not any(path.parent.iterdir()) or path.parent.name == ".runwire":
                # Keeps the key and the conversations out of the user's repository.
                (path.parent / ".gitignore").write_text("*\n")
            with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(f"rw_{secrets.token_urlsafe(32)}\n")
            log.warning("Made an API key in %s. Send it as 'Authorization: Bearer …'.", path)
        key = path.read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise SetupError(
            f"Cannot keep the API key in {path}: {error}. Set RUNWIRE_API_KEY instead."
        ) from None
    if not key:
        raise SetupError(f"{path} is empty. Delete it to have a new key made.")
    return key
