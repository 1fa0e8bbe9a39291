import pytest

from runwire import Agent, Approval, tool


@pytest.fixture
def done():
    """What the agent's gated tools have done."""
    return []


@pytest.fixture
def shop(fake, done):
    def stock(item: str) -> dict:
        return {"left": 3}

    @tool(approval=Approval(editable=True))
    def refund(amount: int) -> str:
        done.append(amount)
        return "Refunded."

    @tool(approval=Approval(by="operator"))
    def close_account() -> str:
        done.append("closed")
        return "Closed."

    return Agent("shop", model=fake.model(), instructions="Be brief.", tools=[stock, refund, close_account])


@pytest.fixture
async def api(serve, shop):
    return await serve(shop)
