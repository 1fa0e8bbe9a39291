"""Markdown that is still being written."""

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import Markdown, TableElement
from rich.table import Table

from runwire.cli.terminal.text import safe

# Rich drops HTML and an image's address. Unparsed, they are shown as the text that they are.
_parser = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable("image")
# Link definitions are left as text too, since their uses may have been printed already.
_parser.disable("reference")
_blocks = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["reference", "inline"])


class _WholeTable(TableElement):
    """Rich would cut a long word short, and in an answer that is often a URL or an id."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"
            yield table


class _Markdown(Markdown):
    elements = Markdown.elements | {"table_open": _WholeTable}


def render(text: str) -> Markdown:
    # Without hyperlinks, a link's address is in plain sight.
    markdown = _Markdown("", code_theme="ansi_dark", hyperlinks=False)
    markdown.parsed = _parser.parse(safe(text))
    for block in markdown.parsed:
        for token in block.children or ():
            # An entity such as `&#x202e;` has only now become its character.
            token.content = safe(token.content)
            if token.type == "softbreak":
                token.type = "hardbreak"
    return markdown


def settled_length(text: str) -> int:
    """How much of the text is whole blocks, which nothing that follows can change."""
    # Half a line may pass for a new block: "2" is a paragraph, until ". Next" makes it a list's item.
    lines = text.split("\n")[:-1]
    tokens = _blocks.parse("\n".join([*map(_without_returns, lines), ""]))
    starts = [token.map[0] for token in tokens if token.level == 0 and token.map]
    return sum(len(line) + 1 for line in lines[: starts[-1]]) if len(starts) > 1 else 0


def _without_returns(line: str) -> str:
    """The parser would count a lone carriage return as a line of its own."""
    return line.removesuffix("\r").replace("\r", "?")
