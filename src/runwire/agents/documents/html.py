"""What a reader of a page sees, with its headings, lists and tables marked as in Markdown."""

import re
from collections.abc import Iterable
from html.parser import HTMLParser

_UNSEEN = {"script", "style", "template", "noscript", "svg", "nav"}
_HEADINGS = {"title": 1} | {f"h{level}": level for level in range(1, 7)}
_LINES = {"br", "div", "li", "dt", "dd", "option", "caption", "summary", "figcaption"}
_BLOCKS = {"p", "pre", "table", "ul", "ol", "dl", "blockquote", "hr", "body", *_HEADINGS}
_BLOCKS |= {"section", "article", "header", "footer", "main", "aside", "form", "figure", "address"}


def table_row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


def html_to_text(html: str) -> str:
    page = _Page()
    page.feed(html)
    page.close()
    page.end_row()
    lines = (line.rstrip() for line in "".join(page.pieces).split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces = ["\n"]
        self._unseen: list[str] = []
        self._verbatim = False
        # The open table row: the pieces of each cell.
        self._cells: list[list[str]] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _UNSEEN:
            self._unseen.append(tag)
        elif self._unseen:
            return
        elif tag in ("td", "th"):
            self._cells.append([])
        elif tag == "img":
            self.handle_data(f" {dict(attrs).get('alt') or ''} ")
        elif tag == "sup":
            self._add("^")
        else:
            self._boundary(tag, opening=True)
            if tag == "li":
                self._add("- ")
            elif tag in _HEADINGS and not self._cells:
                self._add("#" * _HEADINGS[tag] + " ")

    def handle_endtag(self, tag: str) -> None:
        if tag in self._unseen:
            del self._unseen[self._unseen.index(tag) :]
        elif not self._unseen:
            self._boundary(tag, opening=False)

    def handle_data(self, data: str) -> None:
        if self._unseen:
            return
        if not self._verbatim:
            data = re.sub(r"\s+", " ", data)
            if not self._cells and self.pieces[-1].endswith(("\n", " ")):
                data = data.lstrip()
        if data:
            self._add(data)

    def end_row(self) -> None:
        if self._cells:
            self.pieces.append(table_row("".join(cell) for cell in self._cells) + "\n")
            self._cells = []

    def _boundary(self, tag: str, opening: bool) -> None:
        if tag in ("tr", "table"):
            self.end_row()
        if tag == "pre":
            self._verbatim = opening
            self._add("\n\n```\n" if opening else "\n```")
        if tag in _BLOCKS and not (tag == "pre" and opening) and self.pieces[-1] != "- ":
            self._add("\n\n")
        elif tag in _LINES and (self._cells or not self.pieces[-1].endswith("\n")):
            self._add("\n")

    def _add(self, text: str) -> None:
        (self._cells[-1] if self._cells else self.pieces).append(text)
