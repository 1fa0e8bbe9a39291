"""The folders and files that the docs' examples name."""

import os
import shutil
import sys
from pathlib import Path

from tests.support.docs import block


def lay_out(folder):
    """Gives the environment in which `python` is this one."""
    (folder / "skills/refunds").mkdir(parents=True)
    (folder / "skills/refunds/SKILL.md").write_text(block("docs/abilities.md", "markdown"))
    (folder / "handbook").mkdir()
    (folder / "handbook/hours.md").write_text("We open at nine.")
    shutil.copy(Path(__file__).with_name("mcp_shop.py"), folder / "shop.py")
    return {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
