"""`runwire serve --workers`."""

import json
import os
import signal

import psutil

from tests.support.api import Api, eventually
from tests.support.cluster import node
from tests.support.metrics import scrape, total

APP = """
import os
from runwire import Runwire

async def who(run):
    return str(os.getpid())

app = Runwire([who])
"""


def alive(processes):
    return [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


async def test_workers_share_a_key_and_their_metrics_and_a_dead_one_is_replaced(store_url, tmp_path, http):
    (tmp_path / "app.py").write_text(APP)
    flags = ("--workers", 2, "--log-format", "json")
    async with node(tmp_path, "app.py", store_url, {"RUNWIRE_API_KEY": ""}, *flags) as server:
        api = Api(
            http, server.url, (tmp_path / ".runwire/api-key").read_text().strip(), {"Connection": "close"}
        )

        async def pid():
            return int((await api.chat("who").ask())["response"])

        first = await pid()
        # With one frozen, the other has to take the call.
        os.kill(first, signal.SIGSTOP)
        try:
            second = await pid()
        finally:
            os.kill(first, signal.SIGCONT)

        async def counted(name, value):
            return total(await scrape(api), name) == value

        await eventually(lambda: counted("runwire_runs_total", 2))
        assert [total(await scrape(api), "runwire_runs_total", worker=n) for n in "01"] == [1, 1]

        os.kill(second, signal.SIGKILL)
        await eventually(lambda: "being replaced" in server.log)
        await eventually(lambda: counted("runwire_worker_up", 2), timeout=90)
        workers = psutil.Process(server.process.pid).children()
        assert await server.stop() == 0
        await eventually(lambda: not alive(workers))
        assert b"is serving" not in await server.process.stdout.read()
    lines = [json.loads(line) for line in server.log.splitlines()]
    assert sum("Made an API key" in line["message"] for line in lines) == 1
    ended = [(line["session_id"], line["status"]) for line in lines if "run_id" in line]
    assert ended == [("s", "completed")] * 2


async def test_workers_leave_when_their_supervisor_is_killed(store_url, tmp_path):
    (tmp_path / "app.py").write_text(APP)
    async with node(tmp_path, "app.py", store_url, None, "--workers", 2) as server:
        workers = psutil.Process(server.process.pid).children()
        server.process.kill()
        await eventually(lambda: not alive(workers))
