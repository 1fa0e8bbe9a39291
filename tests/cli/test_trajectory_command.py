import json

from runwire import Agent
from runwire.testing import Harness, ScriptedModel
from tests.cli.terminal import CTRL_C, Terminal, beside, piped


async def test_showing_exporting_and_one_event_in_full(tmp_path):
    long = "长\u2028" * 20_000
    async with Harness(Agent("a", instructions="Be brief."), model=ScriptedModel(long, "Two")) as harness:
        session, place = harness.session(id="s"), beside(harness, tmp_path)
        await session.ask("First")
        await session.ask("Second")
        stored = [event async for event in session.trajectory()]

        exported = (await piped("trajectory", "s", "--json", **place))[1]
        assert [json.loads(line) for line in exported.splitlines()] == stored
        assert "blobRef" not in exported

        _, table, errors = await piped("trajectory", **place)
        assert (len(table.splitlines()), errors) == (len(stored) + 2, "Session s\n")
        sequence = [line.split()[0] for line in table.splitlines() if " step " in line and "started" in line][
            -1
        ]
        request = json.loads((await piped("trajectory", "s", "--event", sequence, **place))[1])["data"][
            "request"
        ]
        assert (request["instructions"], request["messages"][-1]["text"]) == ("Be brief.", "Second")

        status, _, errors = await piped("trajectory", "missing", **place)
        assert (status, errors.count("\n")) == (1, 1)


async def test_following_across_a_restart(tmp_path):
    async with Harness(Agent("a"), model=ScriptedModel("One", "Two")) as harness:
        session = harness.session(id="s")
        await session.ask("First")
        with Terminal("trajectory", "s", "--follow", **beside(harness, tmp_path)) as terminal:
            await terminal.see('"One"')
            await harness.restart()
            await session.ask("Second")
            await terminal.see('"Two"')
            terminal.press(CTRL_C)
            assert await terminal.status() == 130
    assert terminal.text.count('"First"') == 1
