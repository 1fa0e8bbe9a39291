"""An echo behind the channels that `CHANNELS` declares, as a JSON list of tables."""

import json
import os

from runwire import Runwire, agent
from runwire.channels import from_table


@agent(recover=True)
async def echo(run):
    return f"Echo: {run.message}"


app = Runwire([echo], channels=[from_table(table) for table in json.loads(os.environ["CHANNELS"])])
