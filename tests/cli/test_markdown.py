from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from runwire.cli.terminal import markdown

FRAGMENTS = [
    "\n",
    "\n\n",
    "\r\n",
    "\r",
    "word",
    "1. ",
    "2",
    ". ",
    "- ",
    "  ",
    "```",
    "# ",
    "> ",
    "---",
    "|a|b|",
    "|-|-|",
]


def outline(text):
    return [(token.type, token.content) for token in markdown.render(text).parsed]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=30))
def test_printing_settled_blocks_as_they_come_gives_the_same_document(pieces):
    printed, rest = [], ""
    for piece in pieces:
        rest += piece
        length = markdown.settled_length(rest)
        printed += outline(rest[:length])
        rest = rest[length:]
    assert printed + outline(rest) == outline("".join(pieces))


def test_nothing_is_cut_off_at_the_margin():
    long = "z" * 100
    console = Console(width=40)
    with console.capture() as capture:
        console.print(markdown.render(f"|a|b|\n|-|-|\n|1|{long}|\n\n```\n{long}\n```\n\n- {long}"))
    assert capture.get().count("z") == 300
