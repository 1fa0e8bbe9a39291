"""PDF, Word, PowerPoint and spreadsheet files, which need the `documents` extra."""

import math
import re
import zipfile
from collections.abc import Iterator
from io import BytesIO
from typing import Any

from runwire.agents.documents.html import html_to_text, table_row
from runwire.extras import needs_extra
from runwire.protocol.text import clip

_MAX_UNPACKED = 512 * 1024 * 1024
# What a PDF's font gives when it does not say which characters its shapes are.
_UNMAPPED = re.compile("[\x00-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
_STAMP_CHARS = 80
_LEFT_OUT = re.compile(r"\[(Scanned pages were not read: .{1,210})\]\n")


class Refused(Exception):
    """The message says why, and follows the file's name."""


def pdf(data: bytes) -> str:
    with needs_extra("documents", "PDF"):
        import pypdfium2

    with pypdfium2.PdfDocument(data) as document:
        pages = [page.get_textpage().get_text_range() for page in document]
        scans = [at + 1 for at, text in enumerate(pages) if _is_scan(document[at], text)]
    # PDFium marks a hyphen at the end of a line with U+FFFE.
    text, unmapped = _UNMAPPED.subn("", "\n\n".join(pages).replace("\ufffe", ""))
    if unmapped > len(text) / 5:
        raise Refused("its fonts do not map to characters. Run it through OCR first.")
    if not text.strip():
        raise Refused("it has no text, as with a scan. Run it through OCR first.")
    return (
        f"[Scanned pages were not read: {clip(', '.join(map(str, scans)), 200)}.]\n\n{text}"
        if scans
        else text
    )


def _is_scan(page: Any, text: str) -> bool:
    """A scanner or a PDF tool may have stamped a few words on it, such as the page's number."""
    if len(text.strip()) > _STAMP_CHARS:
        return False
    from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE

    boxes = (image.get_bounds() for image in page.get_objects([FPDF_PAGEOBJ_IMAGE]))
    covered: float = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return covered > (math.prod(page.get_size()) / 2 if text.strip() else 0)


def left_out(text: str) -> str | None:
    """What a document's text says, in its first line, that it lacks."""
    return found[1] if (found := _LEFT_OUT.match(text)) else None


def word(data: bytes) -> str:
    with needs_extra("documents", "Word"):
        import mammoth

    without_pictures = mammoth.images.img_element(lambda _: {})
    return _some(html_to_text(mammoth.convert_to_html(_archive(data), convert_image=without_pictures).value))


def slides(data: bytes) -> str:
    with needs_extra("documents", "PowerPoint"):
        import pptx

    blocks = []
    for slide in pptx.Presentation(_archive(data)).slides:
        title = slide.shapes.title
        if title is not None and title.text.strip():
            blocks.append("# " + " ".join(title.text.split()))
        blocks += _shapes(shape for shape in slide.shapes if shape != title)
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame) is not None:
            blocks.append(notes.text)
    return _some("\n\n".join(block.replace("\v", "\n") for block in blocks if block.strip()))


def _shapes(shapes: Any) -> Iterator[str]:
    for shape in shapes:
        if shape.has_text_frame:
            yield shape.text
        elif getattr(shape, "has_table", False):
            yield "\n".join(table_row(cell.text for cell in row.cells) for row in shape.table.rows)
        else:
            yield from _shapes(getattr(shape, "shapes", ()))


def spreadsheet(data: bytes) -> str:
    with needs_extra("documents", "A spreadsheet"):
        from python_calamine import CalamineWorkbook, SheetVisibleEnum

    book, blocks = CalamineWorkbook.from_filelike(_archive(data)), []
    for sheet in book.sheets_metadata:
        if sheet.visible == SheetVisibleEnum.Visible:
            values = book.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python()
            rows = ([_cell(value) for value in row] for row in values)
            if table := "\n".join(table_row(row) for row in rows if any(row)):
                blocks.append(f"# {sheet.name}\n\n{table}")
    return _some("\n\n".join(blocks))


def _cell(value: object) -> str:
    # Spreadsheets show 15 digits, which hides the noise of binary fractions.
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _archive(data: bytes) -> BytesIO:
    if zipfile.is_zipfile(BytesIO(data)):
        with zipfile.ZipFile(BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED:
                raise Refused(f"it unpacks to over {_MAX_UNPACKED >> 20} MiB.")
    return BytesIO(data)


def _some(text: str) -> str:
    if not text:
        raise Refused("it has no text. Pictures in it are not read.")
    return text
