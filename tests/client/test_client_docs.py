from runwire import Agent, Approval, tool
from runwire.testing import Call, Harness, ScriptedModel
from tests.support.docs import run_python


@tool(approval=Approval(editable=True))
def refund(amount: int) -> str:
    """Refund an order."""
    return f"Refunded {amount}."


async def test_the_examples_run(monkeypatch, capsys):
    model = ScriptedModel("Hello!", "Once upon a time.", Call("refund", amount=80), "Refunded.", "Hi, Ann.")
    async with Harness(Agent("assistant", tools=[refund]), model=model) as harness:
        monkeypatch.setenv("RUNWIRE_URL", harness.url)
        monkeypatch.setenv("RUNWIRE_API_KEY", harness.key)
        await run_python("docs/python-client.md")
    assert capsys.readouterr().out.splitlines() == ["Hello!", "Once upon a time.", "Refunded.", "Hi, Ann."]
    assert "Refunded 50." in model.requests[3].messages[-1].text
