"""Thinking rules: what they keep from users stays out of every view that a user has."""

import asyncio
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runwire import Agent, Run, SetupError, SubAgent, Thinking, agent, tool
from runwire.agents.redaction import MASK, Pattern, Redactor
from tests.support.api import data_of, text_of
from tests.support.fake_model import DROP, HANG, Call, Finish, Think

KEYS = Thinking(redact=r"sk-\w{8}")


def thoughts(run):
    return [part["text"] for part in run["parts"] if part["type"] == "thinking"]


async def all_seen(chat):
    """Retracted events included, and each part's pieces joined."""
    events = await chat.replay()
    pieces = [data["text"] for kind in ("token", "thinking_content") for data in data_of(events, kind)]
    return json.dumps([events, await chat.snapshot(), "".join(pieces)])


def streamed(patterns, pieces):
    redactor = Redactor([Pattern(pattern) for pattern in patterns])
    return [redactor.feed(piece, False) for piece in pieces] + [redactor.feed("", True)]


def at_once(patterns, text):
    """What the standard library makes of the whole text."""
    out, shown = "", 0
    for start, end in sorted(m.span() for p in patterns for m in re.finditer(p, text) if m.group()):
        out += text[shown:start] + MASK if start >= shown else ""
        shown = max(shown, end)
    return out + text[shown:]


PATTERNS = [
    *(r"ab", r"a+b", r"\d+(-\d+)*", r"\bab\b", r"a-\b", r"(?i)A[\s\S]*?B", r"(?s)a.*b", r"ab|abab|b1"),
    *(r"a(?=b1)", r"a(?!b1)", r"(?<=ab)\d{2}", r"(?m)^a.*$", r"b$", r"^ab", r"(\w)\1", r"1*", r"a{2,3}-?"),
]


@settings(max_examples=600)
@given(
    st.lists(st.sampled_from(PATTERNS), min_size=1, max_size=3),
    st.lists(st.text("ab1- \n", max_size=4), max_size=10),
)
def test_redaction_is_the_same_for_every_chunking(patterns, pieces):
    assert "".join(streamed(patterns, pieces)) == at_once(patterns, "".join(pieces))


def test_only_what_could_match_is_held_back_however_long():
    assert streamed([r"sk-\w{8}"], ["Use it: s", "k-1234", "5678 now."])[:3] == [
        "Use it: ",
        "",
        f"{MASK} now",
    ]
    pieces = ["word " * 500, "BEGIN", *["0123456789"] * 3000, "END", *[" word"] * 1000]
    shown = streamed([r"(?s)BEGIN.*?END"], pieces)
    assert "".join(shown) == "word " * 500 + MASK + " word" * 1000
    assert MASK not in shown[-1]


def test_a_pattern_that_takes_too_long_hides_the_rest():
    assert "".join(streamed([r"(?:a|a|aa)+(?:b|c)\d"], ["a" * 5000 + "b!", "secret"])) == MASK


def test_rules_that_cannot_work_are_refused():
    for declare, cause in [
        (lambda: Thinking(redact="(a"), "regular expression"),
        (lambda: Thinking(redact=[re.compile("a")]), "inline"),
        (lambda: Thinking(max_chars=0), "at least 1"),
        (lambda: Agent("a", thinking="hidden"), "'hide'"),
    ]:
        with pytest.raises(SetupError, match=cause):
            declare()
    with pytest.raises(TypeError, match="thinkng"):
        Agent("a", thinkng="hide")


@pytest.mark.parametrize(
    ("rules", "shown"),
    [
        ("hide", []),
        (KEYS, [f"Try {MASK} or ask"]),
        (Thinking(max_chars=3), ["Try…"]),
        (Thinking(redact=r"sk-\w{8}", max_chars=9), [f"Try {MASK[:5]}…"]),
    ],
)
async def test_rules_bind_users_but_not_the_model_or_the_trajectory(serve, fake, rules, shown):
    fake.reply(*map(Think, "Try sk-SECRET42 or ask"), Call("look"), delay=0.001)
    fake.reply("Done.")
    look = tool(lambda: "ok", name="look")
    api = await serve(Agent("a", model=fake.model(), tools=[look], thinking=rules), flush_ms=0)
    chat = api.chat("a")
    run = await chat.ask()
    assert (thoughts(run), run["response"]) == (shown, "Done.")
    assert "SECRET" not in await all_seen(chat)
    assert fake.requests[1]["messages"][1]["reasoning_content"] == "Try sk-SECRET42 or ask"
    assert "sk-SECRET42" in json.dumps(await chat.trajectory())


async def test_half_a_secret_is_not_shown_when_the_stream_breaks_or_is_stopped(serve, fake):
    fake.reply(Think("One sk-SECR"), DROP, delay=0.01)
    fake.reply(Think("Two sk-SECR"), HANG)
    chat = (await serve(Agent("a", model=fake.model(), thinking=KEYS))).chat("a")
    async with chat.stream() as events:
        await events.until("thinking_content", text="Two ")
        await chat.post("cancel")
        await events.rest()
    assert "SECR" not in await all_seen(chat)


@pytest.mark.parametrize(
    ("pieces", "answer"),
    [
        (["I know sk-SECRET42", " </thi", "nk> ", "Hello"], "Hello"),
        (["Plain ", "answer"], "Plain answer"),
        (["I know sk-SECRET42 and", Finish("length")], ""),
    ],
)
async def test_text_that_may_be_thinking_waits_until_that_is_known(serve, fake, pieces, answer):
    fake.reply(*pieces, delay=0.01)
    chat = (await serve(Agent("a", model=fake.model(), thinking=KEYS), flush_ms=0)).chat("a")
    assert (await chat.ask())["response"] == answer
    assert "SECRET" not in await all_seen(chat)


@pytest.mark.parametrize(("options", "opening"), [({"starts_in_thinking": False}, []), ({}, [Think("Hm")])])
async def test_an_answer_that_cannot_be_thinking_still_streams(serve, fake, options, opening):
    fake.reply(*opening, "Hello", HANG)
    chat = (await serve(Agent("a", model=fake.model(**options), thinking="hide"))).chat("a")
    async with chat.stream() as events:
        assert (await events.until("token"))["data"]["text"] == "Hello"


async def test_a_function_agents_branches_are_filtered_apart_and_once_across_a_restart(serve):
    async def ponder(run, text):
        for character in text:
            await run.think(character)
            await asyncio.sleep(0)

    @agent(thinking=KEYS, recover=True)
    async def wise(run: Run):
        await asyncio.gather(ponder(run, "sk-SECRET42 is"), ponder(run, "SK-visible"))
        await run.step("more", ponder, run, " it asks")
        await run.think(" so ask")
        await run.approve("go")
        await run.think(" thanks")

    api = await serve(wise)
    chat = api.chat("wise")
    paused = await chat.ask()
    await api.restart(crash=True)
    await chat.decide(paused["pendingApprovals"][0])
    shown = "".join(thoughts(await chat.settled()))
    assert shown.endswith(" it asks so ask thanks")
    assert sorted(shown) == sorted(f"{MASK} isSK-visible it asks so ask thanks")


async def test_a_sub_agent_keeps_its_parents_rules_and_its_own(serve, fake):
    fake.reply(Call("writer", {"task": "Go"}))
    fake.reply(Think("sk-SECRET42 and 1234."), "Text.")
    writer = Agent("writer", model=fake.model(), thinking=Thinking(redact=r"\d+"))
    boss = Agent("a", model=fake.model(), thinking=KEYS, subagents=[SubAgent(writer, raw_result=True)])
    chat = (await serve(boss)).chat("a")
    assert thoughts(await chat.ask()) == [f"{MASK} and {MASK}."]
    assert text_of(await chat.replay()) == "Text."
