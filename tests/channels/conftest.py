from contextlib import AsyncExitStack

import pytest

from runwire.channels import from_table
from tests.channels.support import Helper, Rig


@pytest.fixture
async def simulators():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
async def connect(simulators, serve):
    """`rig = await connect(QQ, buttons=True)` starts a simulator, and a server with that channel."""
    rigs = []

    async def start(kind, *, agent=None, server=None, **settings):
        platform = await simulators.enter_async_context(kind()) if isinstance(kind, type) else kind
        helper = Helper()
        channel = from_table(platform.table() | {"backoff_s": 0.01} | settings)
        options = {"channels": [channel], "fetch_allow": ["127.0.0.1/32"]} | (server or {})
        api = await serve(agent or helper.agent(), **options)
        platform.server = api.url
        rigs.append(Rig(platform, api, helper))
        return rigs[-1]

    yield start
    for rig in rigs:
        assert not rig.platform.violations
