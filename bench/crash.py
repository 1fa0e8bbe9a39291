"""Kill a busy server again and again, and count what was lost or repeated: `python -m bench.crash`."""

import argparse
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import uvloop

from bench.report import print_table
from tests.support.crash import Cluster, OneNode, crash_test

# Kills on one store. Each batch has the next seed, so a failure can be tried again without the rest.
_BATCH = 50


def main(cluster: type[Cluster] = OneNode) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.crash", description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1, help="of the first batch")
    parser.add_argument("--clients", type=int, default=12)
    options = parser.parse_args()

    counts, violations = Counter(), 0
    for seed, done in enumerate(range(0, options.kills, _BATCH), options.seed):
        folder, kills = Path(tempfile.mkdtemp(prefix="runwire-crash-")), min(_BATCH, options.kills - done)
        report = uvloop.run(
            crash_test(folder, seed=seed, faults=kills, clients=options.clients, cluster=cluster)
        )
        counts += report.counts
        violations += len(report.violations)
        print(
            f"Seed {seed}: {kills} kills, {report.counts['runs']} runs, {len(report.violations)} violations"
        )
        if report.violations:
            print(*report.violations, f"The store, ledger and server log are in {folder}", sep="\n")
        else:
            shutil.rmtree(folder)
        sys.stdout.flush()

    print()
    rows = [*sorted(counts.items()), ("violations", violations)]
    print_table(["What", "Count"], [[name, f"{count:,}"] for name, count in rows])
    sys.exit(bool(violations))


if __name__ == "__main__":
    main()
