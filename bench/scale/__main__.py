import argparse
import resource
import sys

import aiohttp
import uvloop

from bench import scale
from bench.load import fake_model
from bench.report import machine, print_table
from bench.scale.logs import long_log
from bench.scale.readers import readers
from bench.scale.rig import Rig, Row
from bench.scale.runs import paused, recovery
from bench.scale.servers import capacity, start_up
from bench.targets import Target, all_targets

MEASURES = {m.__name__: m for m in (recovery, paused, long_log, readers, start_up, capacity)}


async def take(names: list[str], size: float, targets: list[Target]) -> list[Row]:
    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(total=900)
    async with fake_model() as model, aiohttp.ClientSession(connector=connector, timeout=timeout) as http:
        rig, rows = Rig(http, model, size, targets), []
        for name in names:
            async for row in MEASURES[name](rig):
                print(f"{row[0]}: {row[1]}", file=sys.stderr)
                rows.append(row)
    return rows


def main() -> None:
    known = all_targets()
    parser = argparse.ArgumentParser(prog="python -m bench.scale", description=scale.__doc__)
    parser.add_argument("measures", nargs="*", default=list(MEASURES), help=f"of: {', '.join(MEASURES)}")
    parser.add_argument("--against", nargs="+", choices=known, default=[], help="for start_up and capacity")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    options = parser.parse_args()
    if unknown := set(options.measures) - set(MEASURES):
        parser.error(f"no measure is named {unknown.pop()}; there are {', '.join(MEASURES)}")

    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    targets = [known[name] for name in ("runwire", *options.against)]
    rows = uvloop.run(take(options.measures, options.scale, targets))
    print(f"\n{machine()}.\n")
    print_table(["Measure", "Figure", "Goal"], rows)


main()
