"""The store for many processes, on Redis 7 or later, or Valkey."""

from runwire.store.redis.store import RedisStore

__all__ = ["RedisStore"]
