"""Which kinds of file can be read, and the checks that all their text goes through."""

import json
import re
from collections.abc import Callable
from pathlib import PurePath

from runwire.agents.documents import office
from runwire.agents.documents.html import html_to_text
from runwire.protocol.errors import RunError, SetupError
from runwire.protocol.text import clip, mend

MAX_BYTES = 64 * 1024 * 1024

# Control characters that no text has. Tabs, line and page breaks, and a terminal's escapes are text.
_BINARY = re.compile(r"[\x00-\x06\x0e-\x19]")


class UnreadableDocument(RunError):
    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"Cannot read {name}: {reason}", code="unreadable_document")
        self.name = name
        self.reason = reason

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return type(self), (self.name, self.reason)


def plain_text(data: bytes) -> str:
    # Unicode says what it is. Older encodings do not, and a wrong guess reads as fluent nonsense.
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise office.Refused(
            f'line {line} is not UTF-8 or UTF-16. Save the file as UTF-8 (in Excel, as "CSV UTF-8").'
        ) from None
    if _BINARY.search(text):
        raise office.Refused("it holds binary data, not text.")
    return text


def _html(data: bytes) -> str:
    return html_to_text(plain_text(data))


_TEXT = ".txt .text .md .markdown .mdx .rst .adoc .csv .tsv .json .jsonl .yaml .yml .toml .xml .log"
_READERS: dict[str, Callable[[bytes], str]] = {
    **dict.fromkeys(_TEXT.split(), plain_text),
    **dict.fromkeys([".html", ".htm", ".xhtml"], _html),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], office.spreadsheet),
    ".pdf": office.pdf,
    ".docx": office.word,
    ".pptx": office.slides,
}
# For a file whose name does not tell, such as one from a `data:` URL.
_SUFFIXES = {
    "text/html": ".html",
    "application/json": ".json",
    "application/pdf": ".pdf",
    "application/vnd.ms-excel": ".xls",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": ".xlsx",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": ".docx",
    "application/vnd.openxmlformats-officedocument.presentationml.presentation": ".pptx",
}


def reader_for(name: str, media_type: str = "") -> Callable[[bytes], str] | None:
    by_type = _SUFFIXES.get(media_type, ".txt" if media_type.startswith("text/") else "")
    return _READERS.get(PurePath(name).suffix.lower()) or _READERS.get(by_type)


def is_document(name: str, media_type: str = "") -> bool:
    """Whether this kind of file can be read as text."""
    return reader_for(name, media_type) is not None


def check(name: str, size: int, media_type: str = "") -> Callable[[bytes], str]:
    """Refuse what can be refused unopened, or give the function that reads it."""
    if not (reader := reader_for(name, media_type)):
        raise UnreadableDocument(
            name, "it is not text, Markdown, HTML, CSV, PDF, .docx, .pptx or a spreadsheet."
        )
    if size > MAX_BYTES:
        raise UnreadableDocument(name, f"it is over {MAX_BYTES >> 20} MiB.")
    return reader


def to_text(data: bytes, name: str, media_type: str = "") -> str:
    """The text, with headings and tables as in Markdown. It blocks: in a server, use `read_document`."""
    return read_with(check(name, len(data), media_type), data, name)


def read_with(reader: Callable[[bytes], str], data: bytes, name: str) -> str:
    try:
        text = reader(data)
    except (office.Refused, SetupError) as error:
        raise UnreadableDocument(name, str(error)) from None
    except Exception as error:
        cause = clip(f"{type(error).__name__}: {error}", 200)
        raise UnreadableDocument(
            name, f"it is damaged, has a password, or is not what its name says ({cause})."
        ) from None
    return mend(text.replace("\r\n", "\n").replace("\r", "\n").strip("\n"))
