"""Measures that any target can take."""

import statistics
import time

from bench.load import WARM_UP, Workload
from bench.report import MB, figure
from bench.scale.rig import Rig

_LAG_S = 0.15
_STREAMS = (10, 25, 40, 50, 60, 75, 100, 150, 200, 300, 400, 500, 600, 800, 1200)


async def start_up(rig: Rig):
    for target in rig.targets:
        times, sizes = [], []
        for _ in range(rig.sized(5)):
            began = time.monotonic()
            async with rig.server(target) as server:
                times.append(time.monotonic() - began)
                # After an answer, so that putting off an import gains no memory.
                await server.measure(Workload(runs=1, at_once=1, tokens=1))
                sizes.append(server.processes.memory())
        yield f"Start-up, {target.name}", f"{figure(statistics.median(times))} s", "half of Agno's"
        yield f"Idle memory, {target.name}", f"{figure(statistics.median(sizes) / MB)} MB", "half of Agno's"


async def capacity(rig: Rig):
    """The most streams of 50 tokens a second with a lag, at p99, of the flush window plus 50 ms."""
    for target in rig.targets:
        held, limit = 0, "no more were tried"
        async with rig.server(target) as server:
            await server.measure(WARM_UP.scaled(rig.scale))
            for count in sorted({rig.sized(count) for count in _STREAMS}):
                workload = Workload(count, count, rig.sized(250), rate=50, ramp_s=rig.scale)
                # A second try, so that one hiccup of the machine does not end the climb.
                if (result := await server.measure(workload)).lag_p99 > _LAG_S:
                    result = await server.measure(workload)
                if result.model_behind > _LAG_S:
                    limit = f"at {count} the model fell behind, so this is the machine's limit"
                    break
                if result.lag_p99 > _LAG_S:
                    limit = f"at {count} the lag is {figure(result.lag_p99 * 1e3)} ms"
                    break
                held = count
        yield f"Streams held, {target.name}", f"{held}; {limit}", "600, and 8x any peer"
