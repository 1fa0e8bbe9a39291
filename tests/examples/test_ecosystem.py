"""The examples of dialects and adapters, each of which approves a refund."""

import asyncio
import runpy
import shutil

import pytest

from tests.dialects import clients
from tests.support.api import KEY
from tests.support.docs import ROOT, run_shell
from tests.support.fake_model import Call
from tests.support.process import environment


@pytest.fixture
def serve_example(serve, fake, monkeypatch):
    for name, value in (fake.env | {"OPENAI_MODEL": "fake", "LANGSMITH_TRACING": "false"}).items():
        monkeypatch.setenv(name, value)
    fake.reply(Call("refund", {"order_id": "7"}))
    fake.respond = lambda body: f"Done: {body['messages'][-1]['content']}"
    return lambda path: serve(
        *runpy.run_path(f"{ROOT}/examples/{path}")["app"].agents.values(), model="openai:fake"
    )


@pytest.mark.parametrize(
    "command", ["./simple.sh", "python openai_client.py", "node ag-ui.mjs", "node ai-sdk.mjs"]
)
async def test_a_client(serve_example, tmp_path, command):
    await asyncio.to_thread(clients.install)
    api = await serve_example("dialects/app.py")
    folder = shutil.copytree(ROOT / "examples" / "dialects", tmp_path / "example")
    (folder / "node_modules").symlink_to(clients.NODE / "node_modules")
    env = environment(RUNWIRE_URL=api.url, RUNWIRE_API_KEY=KEY, NO_PROXY="127.0.0.1")
    assert "Done: Order 7 is refunded." in await run_shell(command, folder, env)


@pytest.mark.parametrize("file", ["pydantic_ai_app.py", "langgraph_app.py"])
async def test_an_adapter(serve_example, file):
    chat = (await serve_example(f"adapters/{file}")).chat("support")
    await chat.decide((await chat.ask("Refund order 7."))["pendingApprovals"][0])
    await chat.replay()
    assert (await chat.settled())["response"] == "Done: Order 7 is refunded."
