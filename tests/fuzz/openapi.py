"""Schemathesis, on the OpenAPI document of a running server."""

import asyncio
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp

from tests.fuzz.server import serving
from tests.support.api import KEY, Api
from tests.support.process import environment

# With made-up names, nearly every request would end at a 404.
_KNOWN_NAMES = """
[parameters]
"path.agentId" = "echo"
"path.sessionId" = "s"
"body.model" = "echo"
"""


async def schemathesis(seed: int, examples: int, phases: str, known_names: bool = True) -> str:
    """No request gets a 5xx. Gives Schemathesis's report."""
    async with serving() as url, aiohttp.ClientSession() as http:
        await Api(http, url).chat("echo", "s").ask()
        with TemporaryDirectory() as folder:
            Path(folder, "schemathesis.toml").write_text(_KNOWN_NAMES * known_names)
            process = await asyncio.create_subprocess_exec(
                *(Path(sys.executable).with_name("schemathesis"), "run", f"{url}/openapi.json"),
                *("--header", f"Authorization: Bearer {KEY}", "--checks", "not_a_server_error"),
                *("--seed", str(seed), "--max-examples", str(examples), "--phases", phases),
                *("--suppress-health-check", "all", "--request-timeout", "60", "--warnings", "off"),
                *("--generation-database", "none", "--no-shrink", "--no-color"),
                cwd=folder,
                env=environment(no_proxy="127.0.0.1"),
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
            )
            try:
                report = (await process.communicate())[0].decode()
            finally:
                if process.returncode is None:
                    process.kill()
        assert process.returncode == 0, report
    return report
