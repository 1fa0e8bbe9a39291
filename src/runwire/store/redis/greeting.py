"""What is said and checked on each new connection, since Redis may come back set up otherwise."""

from runwire.store.base import StoreError
from runwire.store.redis.address import Address
from runwire.store.redis.connection import Connection, Refused

# With any other value, Redis can lose a write that it has acknowledged.
_SAFE = {
    "appendonly": "yes",
    "appendfsync": "always",
    "no-appendfsync-on-rewrite": "no",
    "maxmemory-policy": "noeviction",
}
_RISK = "could lose a write that it has acknowledged, and so run an approved action twice"
_ACCEPT = "add accept_loss=true to the URL's query"


async def sign_in(address: Address, connection: Connection) -> None:
    login = ("AUTH", address.user, address.password) if address.password else ()
    try:
        server = await connection.call("HELLO", 3, *login, "SETNAME", f"runwire:{address.prefix}")
    except Refused as error:
        if error.code in ("NOAUTH", "WRONGPASS"):
            raise StoreError("Redis wants another user or password than the URL gives") from None
        # The reply to an unknown command would quote the password.
        why = "Runwire needs Redis 7 or later" if "unknown command" in str(error) else str(error)
        raise StoreError(why) from None
    if int(server[b"version"].partition(b".")[0]) < 7:
        raise StoreError(f"Runwire needs Redis 7 or later, and this is {server[b'version'].decode()}")
    if server[b"mode"] != b"standalone":
        raise StoreError(f"Runwire needs a single Redis, and this is in {server[b'mode'].decode()} mode")
    if server[b"role"] != b"master":
        raise StoreError("This Redis is a replica, and Runwire needs the primary")
    if address.db:
        await connection.call("SELECT", address.db)


async def check_durability(connection: Connection) -> None:
    try:
        found = await connection.call("CONFIG", "GET", *_SAFE)
    except Refused as error:
        if error.code not in ("ERR", "NOPERM"):
            raise
        found = {}
    wrong = {name: value for name, value in _SAFE.items() if found.get(name.encode()) != value.encode()}
    fix = ", ".join(f"`{name} {value}`" for name, value in wrong.items())
    if not found:
        raise StoreError(
            f"This Redis does not allow CONFIG GET, so for all that Runwire can tell it {_RISK}. "
            f"Allow that command, or see that it has {fix} and {_ACCEPT}"
        )
    if wrong:
        raise StoreError(f"This Redis {_RISK}. Put {fix} in its configuration, or to accept that, {_ACCEPT}")
