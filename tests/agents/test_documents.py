import asyncio
import datetime
import os
import sys
import time
import zipfile
from io import BytesIO

import openpyxl
import pptx
import psutil
import pypdfium2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from runwire.agents.documents import (
    UnreadableDocument,
    formats,
    is_document,
    office,
    read_document,
    reader,
    to_text,
)
from runwire.agents.documents.worker import Worker, WorkerDied
from tests.support.api import eventually

TEXT = "# Café 报销\n\nUp to €60 a day."


def saved(document, *arguments):
    out = BytesIO()
    document.save(out, *arguments)
    return out.getvalue()


def zipped(members):
    out = BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return out.getvalue()


def pdf(line):
    stream = f"BT /F1 12 Tf 50 700 Td ({line}) Tj ET"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 4 0 R/Resources<</Font<</F1 5 0 R>>>>>>",
        f"<</Length {len(stream)}>>stream\n{stream}\nendstream",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    body = "".join(f"{number} 0 obj{text}\nendobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode()


def docx(body):
    namespace = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    return zipped({"word/document.xml": f'<document xmlns="{namespace}"><body>{body}</body></document>'})


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), *(("\ufeff", name) for name in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le"))],
)
def test_unicode_is_read_however_it_was_saved(mark, encoding, newline):
    assert to_text((mark + TEXT.replace("\n", newline)).encode(encoding), "A.MD") == TEXT


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("a.csv", "item,limit\n餐费,200".encode("gbk"), "line 2 is not UTF-8"),
        ("a.txt", "Café €60".encode("cp1252"), "Save the file as UTF-8"),
        ("a.html", "<p>Café</p>".encode("latin-1"), "not UTF-8"),
        ("a.txt", b"ELF\x02\x01\x01\x00\x00\x00", "binary data"),
        ("a.doc", b"\xd0\xcf\x11\xe0", "it is not text, Markdown"),
        ("a.pdf", b"<html>Sign in</html>", "damaged"),
        ("a.docx", b"PK", "damaged"),
        ("a.xlsx", b"a,b\n1,2", "damaged"),
        ("a.docx", docx("<p/>"), "no text"),
        ("scan.pdf", saved(Image.new("L", (50, 50)), "PDF"), "no text, as with a scan"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_by_name(name, data, reason):
    with pytest.raises(UnreadableDocument, match=f"^Cannot read {name}: .*{reason}"):
        to_text(data, name)


def test_gbk_that_is_also_utf8_is_read_as_utf8():
    # Nothing tells these two apart, which the docs give as a limit.
    assert "写邪".encode("gbk") == "да".encode()
    assert to_text("写邪".encode("gbk"), "a.txt") == "да"


def test_limits(monkeypatch):
    monkeypatch.setattr(office, "_MAX_UNPACKED", 1 << 20)
    with pytest.raises(UnreadableDocument, match="unpacks to over 1 MiB"):
        to_text(docx(" " * (2 << 20)), "a.docx")
    with pytest.raises(UnreadableDocument, match="over 64 MiB"):
        to_text(bytes(formats.MAX_BYTES + 1), "a.txt")


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    with pytest.raises(UnreadableDocument, match=r'a\.pdf: .*pip install "\.\[documents\]"'):
        to_text(pdf("Hi"), "a.pdf")


def test_the_name_gives_the_kind_before_the_media_type_does():
    # Browsers on Windows call a CSV file an Excel one.
    assert to_text(b"a,b", "list.csv", "application/vnd.ms-excel") == "a,b"
    assert to_text(b"<b>Hi</b>", "file", "text/html") == "Hi"
    assert is_document("main.py", "text/x-python")
    assert not is_document("photo.png", "image/png")


def test_html_is_what_a_reader_sees():
    page = """<title>Rules</title><style>p {}</style><script>let a = "<p>no</p>"</script>
        <nav><a>Home</a></nav><h2>Meals &amp;
        drinks</h2><p>Up to <b>6</b>0<br>per m<sup>2</sup><ul><li>One<li><p>Two</ul>
        <table><tr><th>City<th>Limit<tr><td><p>Paris</p><td>9 | 10<tr><td><td>5</table><pre>a\n  b</pre>"""
    assert to_text(page.encode(), "a.html") == (
        "# Rules\n\n## Meals & drinks\n\nUp to 60\nper m^2\n\n- One\n- Two\n\n"
        "| City | Limit |\n| Paris | 9 \\| 10 |\n|  | 5 |\n\n```\na\n  b\n```"
    )


@given(st.binary(max_size=200) | st.text("<>/&#;!- \ntdrpesvg", max_size=60).map(str.encode))
def test_any_bytes_give_text_that_can_be_stored_or_a_refusal(data):
    for name in ("a.txt", "a.html"):
        try:
            assert b"\0" not in to_text(data, name).encode()
        except UnreadableDocument as error:
            assert "damaged" not in error.reason


def test_a_spreadsheet_keeps_its_numbers():
    book = openpyxl.Workbook()
    book.active.title = "Limits"
    for row in [["Code", "Limit", "From"], [], ["007", 1234567.89, datetime.date(2026, 3, 1)], ["x", 3]]:
        book.active.append(row)
    hidden = book.create_sheet("Salaries")
    hidden.append(["secret"])
    hidden.sheet_state = "hidden"
    assert to_text(saved(book), "a.xlsx") == (
        "# Limits\n\n| Code | Limit | From |\n| 007 | 1234567.89 | 2026-03-01 |\n| x | 3 |  |"
    )


def test_word_and_powerpoint():
    heading = '<p><pPr><pStyle xmlns:w="{}" w:val="Heading1"/></pPr><r><t>住宿</t></r></p>'
    heading = heading.format("http://schemas.openxmlformats.org/wordprocessingml/2006/main")
    assert to_text(docx(f"{heading}<p><r><t>600 a night</t></r></p>"), "a.docx") == "# 住宿\n\n600 a night"

    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[1])
    slide.shapes.title.text, slide.placeholders[1].text = "Travel", "Take the train"
    slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Grouped"
    slide.shapes.add_table(1, 2, 0, 0, 9, 9).table.cell(0, 1).text = "Cell"
    slide.notes_slide.notes_text_frame.text = "A note"
    assert to_text(saved(deck), "a.pptx") == "# Travel\n\nTake the train\n\nGrouped\n\n|  | Cell |\n\nA note"


async def test_documents_are_read_in_a_process_that_is_gone_afterwards(monkeypatch):
    before = set(psutil.Process().children())
    assert await read_document(pdf("Trains are repaid."), "a.pdf") == "Trains are repaid."
    with pytest.raises(UnreadableDocument, match=r"b\.pdf: it is damaged"):
        await read_document(b"nothing", "b.pdf")
    monkeypatch.setattr(reader, "TIMEOUT_S", 0)
    with pytest.raises(UnreadableDocument, match=r"c\.pdf: reading it took over"):
        await read_document(pdf("Slow"), "c.pdf")
    assert set(psutil.Process().children()) <= before


async def test_a_worker_outlives_errors_and_is_replaced_after_a_crash_or_a_cancel():
    worker = Worker()
    first = await worker.call(os.getpid)
    with pytest.raises(ValueError, match="invalid literal"):
        await worker.call(int, "x")
    assert await worker.call(print, "Not a reply") is None
    assert await worker.call(os.getpid) == first
    assert await worker.call(os.getenv, "ORT_DISABLE_TELEMETRY") == "1"

    with pytest.raises(WorkerDied):
        await worker.call(os._exit, 1)
    second = await worker.call(os.getpid)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(worker.call(time.sleep, 600), 0.05)
    assert not psutil.pid_exists(second)
    await worker.close()


async def test_a_busy_worker_exits_when_its_parent_is_killed():
    script = """
import asyncio, os, time
from runwire.agents.documents.worker import Worker
async def main(worker):
    print(await worker.call(os.getpid), flush=True)
    await worker.call(time.sleep, 600)
asyncio.run(main(Worker()))
"""
    parent = await asyncio.create_subprocess_exec(sys.executable, "-c", script, stdout=-1)
    child = psutil.Process(int(await parent.stdout.readline()))
    parent.kill()
    await parent.communicate()

    def gone():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    await eventually(gone)


def partly_scanned():
    document = pypdfium2.PdfDocument.new()
    for part in (pdf("Otters are repaid."), saved(Image.new("L", (50, 50)), "PDF"), pdf("")):
        document.import_pages(pypdfium2.PdfDocument(part))
    document.save(out := BytesIO())
    return out.getvalue()


def test_a_scanned_page_is_named_and_a_blank_one_is_not():
    assert to_text(partly_scanned(), "a.pdf") == "[Scanned pages were not read: 2.]\n\nOtters are repaid."
