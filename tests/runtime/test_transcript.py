"""What later turns see of a run in which several agents spoke."""

from runwire import Agent, Run
from tests.support.fake_model import Call


async def test_an_agent_called_inside_a_tool_leaves_every_call_next_to_its_result(serve, fake):
    billing = Agent("billing", model=fake.model())

    async def hand_over(run: Run) -> str:
        await billing(run)
        return "Handed over."

    fake.reply(Call("hand_over", {}))
    fake.reply("Billing here. ")
    fake.reply("Anything else?")
    chat = (await serve(Agent("front", model=fake.model(), tools=[hand_over]))).chat("front")
    assert (await chat.ask())["response"] == "Billing here. Anything else?"
    assert (await chat.ask("Thanks"))["status"] == "completed"
    assert [message["role"] for message in fake.requests[-1]["messages"]].count("tool") == 1
