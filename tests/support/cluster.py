"""Real processes on one Redis, and the faults that the crash test deals them."""

import asyncio
import signal

from tests.support.crash import APP
from tests.support.process import ServerProcess
from tests.support.redis import Redis

LEASE_S = 1


def node(folder, app, store, env=None, *arguments):
    folder.mkdir(exist_ok=True)
    return ServerProcess(folder, app, "--store", store, *arguments, env=env)


class ThreeNodes:
    """Nodes are killed, or frozen past their leases and thawed, and Redis is killed."""

    def __init__(self, folder, env):
        self._redis = Redis(folder / "redis")
        store, env = self._redis.url(), env | {"RUNWIRE_LEASE_S": str(LEASE_S)}
        self._nodes = [node(folder / f"node{n}", APP, store, env) for n in range(3)]
        self._up = list(self._nodes)
        self._faults = []

    async def __aenter__(self):
        self._redis.start()
        await asyncio.gather(*(server.start() for server in self._nodes))
        return self

    async def __aexit__(self, *_):
        await asyncio.gather(*(server.kill() for server in self._nodes))
        self._redis.__exit__()

    async def url(self, rng):
        return rng.choice(self._up).url

    async def fault(self, rng):
        # Dealt like cards, so that even a short test has every kind.
        self._faults = self._faults or rng.sample([self._kill, self._freeze, self._kill_redis], 3)
        await self._faults.pop()(rng.choice(self._nodes), rng)

    async def _kill(self, server, rng):
        self._up.remove(server)
        await server.kill()
        server.port = 0
        await server.start()
        self._up.append(server)

    async def _freeze(self, server, rng):
        server.process.send_signal(signal.SIGSTOP)
        # Some thaws come just as another node is taking over.
        await asyncio.sleep(rng.uniform(0.7, 1.8) * LEASE_S)
        server.process.send_signal(signal.SIGCONT)

    async def _kill_redis(self, server, rng):
        self._redis.kill()
        await asyncio.sleep(rng.uniform(0, 1.5) * LEASE_S)
        await asyncio.to_thread(self._redis.start)
