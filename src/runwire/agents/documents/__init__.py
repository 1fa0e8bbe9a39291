"""A file's bytes as text, or an error that names the file and the cause. Never a guess."""

from runwire.agents.documents.formats import UnreadableDocument, is_document, to_text
from runwire.agents.documents.office import left_out
from runwire.agents.documents.reader import DocumentReader, read_document, recognize_text

__all__ = [
    "DocumentReader",
    "UnreadableDocument",
    "is_document",
    "left_out",
    "read_document",
    "recognize_text",
    "to_text",
]
