"""One Runwire node on Redis."""

from bench.cluster import OnRedis

TARGETS = [OnRedis("runwire-redis", nodes=1)]
