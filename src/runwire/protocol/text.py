"""Making text safe to store and to show."""

import os
import re
from typing import Any

_SECRET_NAME = re.compile(r"KEY|SECRET|TOKEN|PASSWORD|CREDENTIAL", re.IGNORECASE)
_URL_LOGIN = re.compile(r"(?<=://)[^/\s@]+(?=@)")
_URL_QUERY = re.compile(r"""(://[^\s?'"]{1,2048}\?)[^\s'"]+""")
_secrets: set[str] = set()


def mend(text: str) -> str:
    """Join surrogate pairs, and turn lone surrogates, which UTF-8 cannot hold, into U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def mend_all(value: Any) -> Any:
    """`mend` every string in a JSON-like value."""
    if isinstance(value, str):
        return mend(value)
    if isinstance(value, dict):
        return {mend_all(key): mend_all(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [mend_all(item) for item in value]
    return value


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def keep_secret(value: str) -> None:
    """Have `scrub` mask this value from now on."""
    _secrets.add(value)


def mask_secrets(text: str) -> str:
    """For text that was written for a user, whose links must go on working."""
    from_environment = (value for name, value in os.environ.items() if _SECRET_NAME.search(name))
    for secret in (*_secrets, *from_environment):
        # Masking a short value such as "true" would garble the text and hide nothing.
        if len(secret) >= 8:
            text = text.replace(secret, "***")
    return _URL_LOGIN.sub("***", text)


def scrub(text: str) -> str:
    """Mask what an exception's text may give away: known secrets, and the logins and queries of URLs."""
    return mend(_URL_QUERY.sub(r"\1***", mask_secrets(text)))
