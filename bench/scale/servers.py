"""Measures that any target can take."""

import statistics
import time

from bench.load import WARM_UP, Workload
from bench.report import MB, figure
from bench.scale.rig import Rig
from bench.targets import Target

_LAG_S = 0.15
# A rush, in which starting the runs is much of the load, and a steady rise.
_RAMPS_S = (1, 5)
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
    for ramp_s in _RAMPS_S:
        for target in rig.targets:
            held = await _climb(rig, target, ramp_s)
            yield f"Streams held, begun within {ramp_s} s, {target.name}", held, "600, and 8x any peer"


async def _climb(rig: Rig, target: Target, ramp_s: int) -> str:
    held = 0
    async with rig.server(target) as server:
        await server.measure(WARM_UP.scaled(rig.scale))
        for count in sorted({rig.sized(count) for count in _STREAMS}):
            # All of them are open together for four seconds.
            tokens = rig.sized(50 * (ramp_s + 4))
            workload = Workload(count, count, tokens, rate=50, ramp_s=ramp_s * rig.scale)
            # A second try, so that one hiccup of the machine does not end the climb.
            if (result := await server.measure(workload)).lag_p99 > _LAG_S:
                result = await server.measure(workload)
            if result.model_behind > _LAG_S:
                return f"{held}; at {count} the model fell behind, so this is the machine's limit"
            if result.lag_p99 > _LAG_S:
                return f"{held}; at {count} the lag is {figure(result.lag_p99 * 1e3)} ms"
            held = count
    return f"{held}; no more were tried"
