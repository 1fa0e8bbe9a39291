"""Reading documents without stalling the event loop, or risking the process on a parser."""

import asyncio
import os
from collections.abc import Callable
from typing import Self

import anyio
from anyio.lowlevel import RunVar

from runwire.agents.documents.formats import UnreadableDocument, check, plain_text, read_with
from runwire.agents.documents.ocr import recognize
from runwire.agents.documents.worker import Worker, WorkerDied

TIMEOUT_S = 120
# Plain text up to this size is decoded in about a millisecond.
_SMALL = 128 * 1024

_turns: RunVar[anyio.Semaphore] = RunVar("runwire_document_turns")


class DocumentReader:
    """Reads one document after another in the same child process. Use it in an `async with` block."""

    def __init__(self) -> None:
        self._worker = Worker()

    async def read(self, data: bytes, name: str, media_type: str = "") -> str:
        return await self.read_with(check(name, len(data), media_type), data, name)

    async def read_with(self, reader: Callable[[bytes], str], data: bytes, name: str) -> str:
        if reader is plain_text and len(data) <= _SMALL:
            return read_with(reader, data, name)
        if (turns := _turns.get(None)) is None:
            _turns.set(turns := anyio.Semaphore(os.cpu_count() or 2))
        try:
            async with turns, asyncio.timeout(TIMEOUT_S):
                return await self._worker.call(read_with, reader, data, name)
        except TimeoutError:
            raise UnreadableDocument(name, f"reading it took over {TIMEOUT_S} seconds.") from None
        except WorkerDied:
            raise UnreadableDocument(name, "it crashed the program that reads it.") from None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._worker.close()


async def read_document(data: bytes, name: str, media_type: str = "") -> str:
    """A file's text. The name gives its kind, or else the media type does. Raises `UnreadableDocument`."""
    async with DocumentReader() as reader:
        return await reader.read(data, name, media_type)


async def recognize_text(data: bytes, name: str) -> str:
    """The Chinese and English text in a picture, line by line, by OCR. Raises `UnreadableDocument`."""
    async with DocumentReader() as reader:
        return await reader.read_with(recognize, data, name)
