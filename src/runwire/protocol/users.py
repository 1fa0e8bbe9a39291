"""Who is asking."""

from msgspec import Struct

from runwire.protocol.text import mend

DEFAULT_TENANT = "default"
# Ids that begin with this mark belong to Runwire, so no token or header can claim them.
RESERVED = "@"
# The id of whoever holds the API key. As an approver, it stands for every operator of the tenant.
OPERATOR = "@operator"


class User(Struct, frozen=True, omit_defaults=True):
    """An end user reaches their own sessions. An operator reaches every session of the tenant."""

    id: str
    tenant: str = DEFAULT_TENANT
    operator: bool = False


def is_name(name: object) -> bool:
    """Whether a caller may give this as a user's id or a tenant."""
    return isinstance(name, str) and 0 < len(name) <= 256 and name[0] != RESERVED and mend(name) == name
