"""This release opens a store of each format that there has been, and finishes what was under way in it."""

import shutil
import time
from pathlib import Path

import pytest

from runwire.store.sqlite.schema import MIGRATIONS
from runwire.testing import ScriptedModel
from tests.channels.simulators import Bridge
from tests.channels.support import deliveries
from tests.formats import app
from tests.support.api import text_of


@pytest.fixture(params=[5, 30], ids="{} years on".format)
def _later(request, monkeypatch):
    """Move on the clock that stored times are compared with. A retry is then due, whatever today is."""
    now_ns, seconds = time.time_ns, request.param * 365 * 86_400
    monkeypatch.setattr(time, "time_ns", lambda: now_ns() + seconds * 10**9)


@pytest.mark.usefixtures("_later")
@pytest.mark.parametrize("version", range(1, len(MIGRATIONS) + 1))
async def test_a_stored_format_is_opened_and_finished(version, serve, tmp_path):
    shutil.copyfile(Path(__file__).with_name(f"format-{version}.db"), tmp_path / "store.db")
    model, done = ScriptedModel("Refunded."), []
    async with Bridge() as bridge:
        operator = await serve(*app.agents(model, done), channels=app.channels(bridge))
        ann = operator.as_user("ann")
        support, quote = ann.chat("support"), ann.chat("quote")

        await deliveries(operator, "delivered", 2)
        assert bridge.shown == {"bob": ["At nine.", "At five."]}

        assert len((await ann.get("/v1/approvals")).json["approvals"]) == 1
        assert (await support.decide((await support.settled())["pendingApprovals"][0])).status == 200
        assert text_of(await support.replay()) == "Hello, Ann.One moment. Refunded."
        [request] = model.requests
        history = ["I am Ann.", "Hello, Ann.", "Refund me.", "One moment. ", "Refunded 5."]
        assert [message.text for message in request.messages] == history
        assert (await support.ask("I am Ann.", messageId="first"))["runVersion"] == 1

        request_id = (await quote.settled())["pendingInput"]["requestId"]
        assert (await quote.post("action/input", requestId=request_id, message="Ann")).status == 200
        assert text_of(await quote.replay()) == "Pricing. Ann pays [300, 400]. 不要糖"

        assert done == [("refund", 5)]
        assert [s["title"] for s in (await ann.get("/v1/agents/quote/sessions")).json["sessions"]] == ["Tea."]
        assert (await operator.as_user("eve").chat("quote").get("snapshot")).status == 404
