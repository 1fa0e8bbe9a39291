"""The smaller abilities of `Agent`, and that an agent without any loads none."""

import json
import subprocess
import sys

import pytest

from runwire import Agent, Knowledge, Passage, Retriever, Run, SetupError, agent, tool
from tests.support.api import data_of
from tests.support.fake_model import Call, FakeModel, HttpError


def blocks(run):
    return [(p["kind"], p["fields"].get("result")) for p in run["parts"] if p["type"] == "card"]


async def test_the_hook_runs_once_and_cards_open_and_close_a_run_that_is_resumed(serve, fake):
    asked = []

    def augment(run: Run) -> str:
        asked.append(run.message)
        return f"[gold customer] {run.message}"

    @tool(approval=True, action="Refund {order}", intent="Settle the complaint")
    def refund(order: str) -> str:
        return "Refunded."

    fake.reply(Call("refund", {"order": "A1"}))
    api = await serve(Agent("a", model=fake.model(), tools=[refund], augment=augment, cards=True))
    chat = api.chat("a")
    paused = await chat.ask("Help")
    await api.restart(crash=True)
    await chat.decide(paused["pendingApprovals"][0])
    run, events = await chat.settled(), await chat.replay()

    assert (asked, run["message"]) == (["Help"], "Help")
    assert fake.requests[1]["messages"][0]["content"] == "[gold customer] Help"
    assert "gold" not in json.dumps(events)
    assert [s["output"] for s in data_of(await chat.trajectory(), "step")[1:2]] == ["[gold customer] Help"]
    assert blocks(run) == [
        ("loadConfig", {"model": "openai:fake", "tools": ["refund"]}),
        ("toolCall", "Refunded."),
        ("taskEnd", {"modelCalls": 2, "toolCalls": 1, "usage": run["usage"]}),
    ]
    nodes = [(n["action"], n["intent"]) for n in data_of(events, "node") if n["name"] == "refund"]
    assert nodes == [("Refund A1", "Settle the complaint")] * 2


async def test_a_function_agent_has_the_hook_and_the_cards(serve):
    @agent(augment=lambda run: run.message.upper() if run.message != "none" else None, cards=True)
    async def echo(run: Run) -> str:
        run.finish_reason = "length"
        return run.message

    chat = (await serve(echo)).chat("echo")
    run = await chat.ask("hi")
    assert (run["response"], run["finishReason"]) == ("HI", "length")
    assert [part.get("kind") for part in run["parts"]] == ["loadConfig", None, "taskEnd"]
    assert (await chat.ask("none"))["status"] == "failed"


def test_an_action_must_name_real_arguments():
    with pytest.raises(SetupError, match="no argument 'ordr'"):
        tool(lambda order: order, name="find", action="Find {ordr}")


async def test_the_fallback_answers_when_the_model_fails(serve, fake):
    fake.reply(HttpError(402, "No credit."))
    async with FakeModel(lambda body: "From the spare.") as spare:
        chat = (await serve(Agent("a", model=fake.model(), fallback=spare.model()))).chat("a")
        assert [(await chat.ask())["response"] for _ in range(2)] == ["From the spare.", "OK"]


class Prices(Retriever):
    async def search(self, query, limit):
        return [Passage("A train costs 9.", "prices", 0.5)] if "train" in query else []


async def test_knowledge_is_searched_for_each_message_and_on_the_models_request(serve, fake, tmp_path):
    (folder := tmp_path / "policy").mkdir()
    (folder / "hotels.md").write_text("# Hotels\n\nA hotel may cost up to 500 a night.")
    fake.reply(Call("search_knowledge", {"query": "train"}))
    sources = [folder, Knowledge(Prices(), name="prices")]
    chat = (await serve(Agent("a", model=fake.model(), knowledge=sources))).chat("a")
    await chat.ask("What may a hotel cost?")
    opening, _, result = (message["content"] for message in fake.requests[1]["messages"])
    assert 'source="hotels.md"' in opening and "up to 500" in opening and opening.endswith("hotel cost?")
    assert "A train costs 9." in result
    events = await chat.replay()
    assert sorted((rag["dataset"], rag["hitCount"]) for rag in data_of(events, "rag")) == [
        *(("policy", 0), ("policy", 1), ("prices", 0), ("prices", 1))
    ]
    await chat.ask("xyzzy")
    assert fake.requests[-1]["messages"][-1]["content"] == "xyzzy"


def test_a_plain_agent_imports_no_ability():
    code = "import sys; from runwire import Agent, Runwire; Runwire([Agent('a')]); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    ours = ("attachments", "documents", "knowledge", "mcp", "redaction", "search", "skills", "subagents")
    assert not loaded & {"PIL", "mcp", "regex", "yaml", *(f"runwire.agents.{name}" for name in ours)}
