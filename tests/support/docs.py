"""The code blocks of a page, so that tests run the very examples that users read.

    names = await run_python("docs/testing.md")              # every `python` block, as one module
    line = block("README.md", "sh", containing="curl ")      # the first block that holds this text
    output = await run_shell(line, cwd=folder, env=environment())

A block is left out when `<!-- not run -->` is on the line before it.
"""

import ast
import asyncio
import inspect
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]


@dataclass
class Block:
    page: Path
    # Of the first line of code, counting from 1.
    line: int
    language: str
    code: str


def blocks(page, language=None, containing=""):
    """`page` is relative to the repository. Finding no block is an error, so no test passes on nothing."""
    path = ROOT / page
    text = path.read_text(encoding="utf-8")
    lines = ["", *text.split("\n")]
    fences = [token for token in MarkdownIt().parse(text) if token.type == "fence"]
    found = [
        Block(path, fence.map[0] + 2, fence.info.strip(), fence.content)
        for fence in fences
        if language in (None, fence.info.strip())
        and containing in fence.content
        and lines[fence.map[0]].strip() != "<!-- not run -->"
    ]
    assert found, f"{page} has no {language or 'code'} block with {containing!r}."
    return found


def block(page, language=None, containing=""):
    return blocks(page, language, containing)[0].code


async def run_python(page, containing="", names=None):
    """Run blocks in order, sharing their names, which start as `names` and are returned.

    They may `await` at the top level, and a traceback points into the page.
    """
    module = ModuleType(f"docs_{Path(page).stem}".replace("-", "_"))
    # Dataclasses and type hints look their module up by name.
    sys.modules[module.__name__] = module
    vars(module).update(names or {})
    for found in blocks(page, "python", containing):
        source = "\n" * (found.line - 1) + found.code
        code = compile(source, str(found.page), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if inspect.iscoroutine(running := eval(code, vars(module))):
            await running
    return vars(module)


async def run_shell(code, cwd, env):
    """Run commands, with this Python's `runwire` on the path, and give their output. All must succeed."""
    process = await asyncio.create_subprocess_exec(
        *("bash", "-e", "-o", "pipefail", "-c", code),
        cwd=cwd,
        env=env | {"PATH": f"{Path(sys.executable).parent}:{env['PATH']}"},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    output, errors = await process.communicate()
    assert process.returncode == 0, f"{code}\nexited with {process.returncode}:\n{errors.decode()}"
    return output.decode()
