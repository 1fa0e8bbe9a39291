from runwire import Agent
from tests.support.api import data_of
from tests.support.docs import run_python


async def test_the_examples(serve, fake, tmp_path, monkeypatch):
    (tmp_path / "handbook").mkdir()
    (tmp_path / "handbook" / "leave.md").write_text("Everyone gets 25 days of holiday.")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", fake.url)
    monkeypatch.setenv("OPENAI_API_KEY", fake.key)
    page = await run_python("docs/knowledge.md")
    shop = Agent("shop", knowledge=page["faq"])
    api = await serve(page["support"], page["lookup"], shop, model="openai:fake")

    assert (await api.chat("lookup").ask("Holidays?"))["response"] == "Everyone gets 25 days of holiday."
    for agent, question, source in [
        ("support", "Holidays?", "leave.md"),
        ("shop", "A refund?", "faq/refund"),
    ]:
        chat = api.chat(agent)
        await chat.ask(question)
        assert [found["source"] for found in data_of(await chat.replay(), "reference")] == [source]
