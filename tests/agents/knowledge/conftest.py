from contextlib import AsyncExitStack

import pytest

from runwire.agents.knowledge.folder import Folder
from runwire.settings import Settings


@pytest.fixture
def docs(tmp_path):
    """`folder = docs({"a.md": "text"})` writes files."""

    def write(files):
        for name, content in files.items():
            path = tmp_path / "docs" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "docs"

    return write


@pytest.fixture
async def opened(tmp_path):
    """`await opened(path)` gives a started `Folder`. All of a test's share one data folder."""
    async with AsyncExitStack() as stack:

        async def start(path, model=False, data_dir=tmp_path / "data"):
            folder = Folder(path, model)
            stack.push_async_callback(folder.close)
            await folder.start(Settings(data_dir=data_dir))
            return folder

        yield start
