"""A folder of documents as a `Retriever`."""

from collections.abc import Sequence
from pathlib import Path

from runwire.agents.knowledge.retriever import Passage, Retriever


class Folder(Retriever):
    def __init__(self, path: Path, embeddings: bool | str = False) -> None:
        self.path = path
        self.unreadable: dict[str, str] = {}

    async def search(self, query: str, limit: int) -> Sequence[Passage]:
        raise NotImplementedError
