import pytest
from aiohttp import web

from runwire import Agent, Run, SearXNG, SetupError, Tavily, agent, call_tool
from tests.agents.fake_search import KEY, FakeSearch
from tests.support.api import cards_of, data_of
from tests.support.fake_model import Call


@pytest.fixture
async def engine():
    async with FakeSearch() as server:
        yield server


async def test_results_reach_the_model_and_show_as_references(serve, fake, engine):
    fake.reply(Call("web_search", {"query": "!!g 茶 & tea"}))
    search = SearXNG(str(engine.make_url("/searxng/")), max_results=2)
    chat = (await serve(Agent("a", model=fake.model(), search=search))).chat("a")
    await chat.ask()
    events = await chat.replay()
    assert engine.queries == ["g 茶 & tea"]
    assert [(r["origin"], r["title"], r["url"]) for r in data_of(events, "reference")] == [
        ("web", "Tea", "https://a.example/tea"),
        ("web", "https://b.example/", "https://b.example/"),
    ]
    assert "Tea is a drink." in fake.requests[1]["messages"][-1]["content"]
    assert {"action": "Search the web", "intent": "!!g 茶 & tea"}.items() <= data_of(events, "node")[
        2
    ].items()


async def test_a_function_agent_searches_once_across_a_restart(serve, engine, monkeypatch):
    with pytest.raises(SetupError, match="TAVILY_API_KEY"):
        monkeypatch.delenv("TAVILY_API_KEY", raising=False)
        Tavily()
    monkeypatch.setenv("TAVILY_API_KEY", KEY)
    search = Tavily(url=str(engine.make_url("")), max_results=1)

    @agent(recover=True)
    async def finder(run: Run) -> str:
        pages = await call_tool(run, search, query=run.message)
        await run.ask("Go on?")
        return pages[0]["snippet"]

    api = await serve(finder)
    chat = api.chat("finder")
    await chat.ask("tea")
    await api.restart(crash=True)
    await chat.send("Yes")
    assert ((await chat.settled())["response"], engine.queries) == ("Tea is a drink.", ["tea"])
    assert len(data_of(await chat.replay(), "reference")) == 1


async def test_a_query_is_put_in_the_form_that_its_service_takes(serve, fake, engine):
    tavily = Tavily(KEY, url=str(engine.make_url("")), name="tavily")
    search = SearXNG(str(engine.make_url("/searxng")))
    chat = (await serve(Agent("a", model=fake.model(), search=search, tools=[tavily]))).chat("a")
    fake.reply(Call("web_search", {"query": "kettle <100 :de a<3"}))
    fake.reply(Call("tavily", {"query": "tea " * 200}))
    await chat.ask()
    assert engine.queries == ["kettle < 100 de a<3", "tea " * 100]


async def test_a_failed_search_says_why_and_the_run_goes_on(serve, fake, engine):
    wrong = Tavily("tvly-wrong-key", url=str(engine.make_url("")), name="tavily")
    search = SearXNG(str(engine.make_url("/searxng")))
    chat = (await serve(Agent("a", model=fake.model(), search=search, tools=[wrong]))).chat("a")
    silent = web.json_response({"results": [], "unresponsive_engines": [["google", "timeout"]]})
    for name, engine.fault, cause in [
        ("tavily", None, "Check TAVILY_API_KEY"),
        ("web_search", web.Response(status=403), "search.formats"),
        ("web_search", web.Response(text="<html>"), "check its address"),
        ("web_search", silent, "did not answer"),
    ]:
        fake.reply(Call(name, {"query": "tea"}))
        run = await chat.ask()
        assert (run["status"], cause in cards_of(run)[0]["result"]) == ("completed", True)
