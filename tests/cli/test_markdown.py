from hypothesis import given
from hypothesis import strategies as st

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
