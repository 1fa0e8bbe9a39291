"""Indexing and searching made-up documents, and the event loop meanwhile: `python -m bench.knowledge`."""

import argparse
import asyncio
import itertools
import random
import statistics
import string
import tempfile
import time
from collections.abc import Awaitable
from pathlib import Path

import psutil
import uvloop

from bench.report import figure, machine, p99, print_table
from runwire.agents.documents import recognize_text
from runwire.agents.knowledge.folder import Folder
from runwire.settings import Settings
from tests.support.invoices import draw_invoice

_WORDS = 30_000


def write_documents(folder: Path, count: int) -> list[str]:
    """Half in Latin letters and half in Chinese, of 300 words with Zipf's frequencies. Gives queries."""
    rng = random.Random(1)
    chinese = [chr(0x4E00 + n) for n in range(3000)]
    latin = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 9))) for _ in range(_WORDS)]
    languages = [(" ", latin), ("", ["".join(rng.choices(chinese, k=2)) for _ in range(_WORDS)])]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, _WORDS + 1)))
    queries = []
    for number in range(count):
        space, vocabulary = languages[number % 2]
        words = rng.choices(vocabulary, cum_weights=weights, k=300)
        text = "\n\n".join(space.join(words[at : at + 60]) for at in range(0, 300, 60))
        (folder / f"{number}.md").write_text(text, "utf-8")
        queries.append(space.join(words[: rng.randint(2, 8)]))
    return queries[:200]


async def watched(name: str, work: Awaitable[object]) -> list[str]:
    """Whatever holds up this loop would hold up every stream of a server."""
    task, late = asyncio.ensure_future(work), []
    began, cpu = time.monotonic(), time.process_time()
    while not task.done():
        before = time.monotonic()
        await asyncio.sleep(0.01)
        late.append(max(0, time.monotonic() - before - 0.01) * 1000)
    await task
    return [name, *map(figure, (time.monotonic() - began, time.process_time() - cpu, p99(late), max(late)))]


async def measure(root: Path, count: int) -> None:
    (root / "docs").mkdir()
    queries, photo = write_documents(root / "docs", count), draw_invoice(seed=1, phone=True).image
    folder = Folder(root / "docs")
    rows = [await watched("Nothing", asyncio.sleep(2))]
    await folder.start(Settings(data_dir=root / "data"))
    try:
        rows.append(await watched(f"Indexing {count:,} documents", folder.search("first", 5)))
        indexer = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
        wall, cpu = [], []
        for query in queries:
            began = time.monotonic(), time.process_time()
            assert await folder.search(query, 5), query
            wall.append((time.monotonic() - began[0]) * 1000)
            cpu.append((time.process_time() - began[1]) * 1000)
    finally:
        await folder.close()
    rows.append(await watched("OCR of a 12 MP photo", recognize_text(photo, "invoice.jpg")))

    print(f"{machine()}. The indexing process used {figure(indexer)} s of CPU.\n")
    print_table(["While", "Seconds", "Server CPU s", "Loop late p99, ms", "At worst, ms"], rows)
    times = [
        [name, figure(statistics.median(ms)), figure(p99(ms))] for name, ms in [("Wall", wall), ("CPU", cpu)]
    ]
    print_table([f"{len(queries)} queries", "Median, ms", "p99, ms"], times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m bench.knowledge", description=__doc__)
    parser.add_argument("--documents", type=int, default=10_000)
    with tempfile.TemporaryDirectory(prefix="runwire-bench-") as scratch:
        uvloop.run(measure(Path(scratch).resolve(), parser.parse_args().documents))
