"""Fuzz the parsers and the API for longer than the tests do: `python -m bench.fuzz`."""

import argparse
import asyncio
import itertools
import logging
import re
import time

from bench.report import print_table
from tests.fuzz.envelopes import PLATFORMS, envelopes
from tests.fuzz.models import model_stream, think_tags
from tests.fuzz.openapi import schemathesis


def _model_streams(seed: int) -> int:
    return len([model_stream(seed * 1000 + n) for n in range(1000)])


def _think_tags(seed: int) -> int:
    return len([think_tags(seed * 1000 + n) for n in range(1000)])


def _envelopes(seed: int) -> int:
    return sum(asyncio.run(envelopes(platform, seed, 200)).total() for platform in PLATFORMS)


def _api(seed: int) -> int:
    report = asyncio.run(schemathesis(seed, 30, "coverage,fuzzing", known_names=bool(seed % 3)))
    return int(re.search(r"(\d+) generated", report)[1])


# Each checks a batch of inputs, and says how many.
FUZZERS = {"model-streams": _model_streams, "think-tags": _think_tags, "envelopes": _envelopes, "api": _api}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.fuzz", description=__doc__)
    parser.add_argument("fuzzers", nargs="*", help=f"any of {', '.join(FUZZERS)}; by default, all")
    parser.add_argument("--seconds", type=float, default=120, help="for each, and at least one batch")
    parser.add_argument("--seed", type=int, default=1, help="of the first batch")
    options = parser.parse_args()
    if unknown := set(options.fuzzers) - FUZZERS.keys():
        parser.error(f"there is no fuzzer {min(unknown)}")
    # Refusals are logged as warnings, and there are thousands.
    logging.disable(logging.WARNING)

    rows = []
    for name in options.fuzzers or FUZZERS:
        end, inputs = time.monotonic() + options.seconds, 0
        for seed in itertools.count(options.seed):
            try:
                inputs += FUZZERS[name](seed)
            except Exception as error:
                error.add_note(f"To see it again: {parser.prog} {name} --seed {seed} --seconds 0")
                raise
            if time.monotonic() > end:
                break
        rows.append([name, f"{options.seed} to {seed}", f"{inputs:,}"])
    print_table(["Fuzzer", "Seeds", "Inputs passed"], rows)


if __name__ == "__main__":
    main()
