"""Write a store in this release's format: `python -m tests.formats.write`.

Run it once for each new format. A store that is here stands for those that users have, so it is never
written again.
"""

import asyncio
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp

from runwire import Runwire
from runwire.store.sqlite.schema import MIGRATIONS
from runwire.testing import Call, ScriptedModel
from runwire.testing.server import LoopbackServer
from tests.channels.simulators import Bridge
from tests.channels.support import deliveries
from tests.formats import app
from tests.support.api import JWT_SECRET, KEY, Api


async def fill(folder: str) -> None:
    model = ScriptedModel("Hello, Ann.", ["One moment. ", Call("refund", amount=5)], "At nine.", "At five.")
    async with Bridge() as bridge, aiohttp.ClientSession() as http:
        bridge.fault = lambda: "busy"
        settings = {"api_key": KEY, "jwt_secret": JWT_SECRET, "data_dir": folder, "store": None}
        served = Runwire(app.agents(model, []), channels=app.channels(bridge), **settings)
        async with LoopbackServer(served) as server:
            operator, bridge.server = Api(http, server.url), server.url
            support, quote = (operator.as_user("ann").chat(name) for name in ("support", "quote"))
            await support.ask("I am Ann.", messageId="first")
            assert (await support.ask("Refund me."))["status"] == "paused"
            file = (await quote.upload("note.txt", "不要糖".encode())).json
            assert (await quote.ask("Tea.", attachments=[{"fileId": file["fileId"]}]))["status"] == "paused"
            for count, question in enumerate(["When do you open?", "And close?"], 1):
                await bridge.say("bob", question)
                await deliveries(operator, "pending", count)


def main() -> None:
    target = Path(__file__).with_name(f"format-{len(MIGRATIONS)}.db")
    if target.exists():
        sys.exit(f"{target} exists.")
    with TemporaryDirectory() as folder:
        asyncio.run(fill(folder))
        with closing(sqlite3.connect(Path(folder, "runwire.db"))) as db:
            db.execute("VACUUM INTO ?", (str(target),))


if __name__ == "__main__":
    main()
