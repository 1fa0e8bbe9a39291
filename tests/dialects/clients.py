"""The JavaScript clients, each in a Node process that a test gives commands to."""

import asyncio
import json
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

from filelock import FileLock

NODE = Path(__file__).parent / "node"


def install():
    """Once for each version of the lock file, however many workers ask."""
    modules, lock = NODE / "node_modules", (NODE / "package-lock.json").read_text()
    with FileLock(NODE / ".install.lock"):
        stamp = modules / ".installed"
        if not stamp.exists() or stamp.read_text() != lock:
            quiet = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
            subprocess.run(["npm", "ci", *quiet], cwd=NODE, check=True)
            stamp.write_text(lock)


@asynccontextmanager
async def node_client(script, *arguments):
    """Gives an async function of a command's name and its arguments."""
    await asyncio.to_thread(install)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "limit": 1 << 24}
    process = await asyncio.create_subprocess_exec("node", NODE / script, *arguments, **pipes)

    async def command(*words):
        process.stdin.write(json.dumps(words).encode() + b"\n")
        line = await process.stdout.readline()
        assert line, f"The client failed at {words[0]}."
        return json.loads(line)

    try:
        yield command
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()
