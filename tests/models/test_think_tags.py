import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runwire.models.think_tags import ThinkTags
from tests.models.support import Recorder


def split(pieces, starts_in_thinking=None):
    sink = Recorder()
    tags = ThinkTags(sink, starts_in_thinking)
    for piece in pieces:
        tags.feed(piece)
    tags.finish()
    return sink.held


def cut(text, places):
    return [text[a:b] for a, b in itertools.pairwise([0, *sorted(places), len(text)]) if text[a:b]]


CASES = [
    ("<think>a</think>b", None, "a", "b"),
    ("\n<think>\na<b\n</think>\n\nc ", None, "a<b\n", "c "),
    ("<think>\n\n</think>\n\nb", None, "", "b"),
    ("<think>a</thi", None, "a</thi", ""),
    ("<think>a</think>b</think>c<think>", None, "a", "b</think>c<think>"),
    ("  plain <b>", None, "", "  plain <b>"),
    ("<thi", None, "", "<thi"),
    ("a\n</think>\n\nb", None, "a\n", "b"),
    ("a</think>", None, "a", ""),
    ("</think>b", None, "", "b"),
    ("Use <think>a</think>b", None, "", "Use <think>a</think>b"),
    ("Use `</think>` here", None, "", "Use `</think>` here"),
    ("The </think> tag", None, "", "The </think> tag"),
    ("a</think>b", False, "", "a</think>b"),
    ("a `</think>`b", True, "a `", "`b"),
    ("<think>a</think>b", True, "a", "b"),
    ("a", True, "a", ""),
]


@pytest.mark.parametrize(("text", "starts", "thinking", "answer"), CASES)
def test_the_split_for_every_three_cuts(text, starts, thinking, answer):
    for places in itertools.combinations_with_replacement(range(len(text)), 3):
        assert split(cut(text, places), starts) == (thinking, answer)


def test_the_split_for_every_chunking_of_both_tags():
    text = "<think></think>b"
    for chosen in itertools.product([False, True], repeat=len(text) - 1):
        assert split(cut(text, itertools.compress(itertools.count(1), chosen))) == ("", "b")


FRAGMENTS = ["<think>", "</think>", "<", "</", "think>", "<thi", "nk>", " ", "\n", "`", '"', "a", "。"]


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(FRAGMENTS), max_size=10).map("".join),
    st.sets(st.integers(0, 60), max_size=20),
    st.sampled_from([None, True, False]),
)
def test_chunking_never_changes_the_split(text, places, starts):
    assert split(cut(text, places), starts) == split(text, starts) == split([text], starts)
