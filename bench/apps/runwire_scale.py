"""The usual agent, behind two commands that fill a store faster than a model could."""

from bench.apps.runwire_agent import support as assistant
from runwire import Run, Runwire, agent


@agent(id="support", recover=True)
async def support(run: Run) -> None:
    match run.message.split():
        case ["pause"]:
            await run.approve("refund", {"order_id": run.session_id, "amount": 5})
        case ["say", count]:
            for index in range(int(count)):
                await run.say(f" {index:04}")
        case _:
            await assistant(run)


app = Runwire([support])
