"""Text as the terms that the index holds and a query looks for.

Chinese, Japanese and Korean are indexed as characters and overlapping pairs of them. Unlike a dictionary's
words, those match names and jargon too, and never depend on how the text around them was divided.
"""

import re
import unicodedata
from operator import add
from typing import NamedTuple

_CJK = "\u3041-\u3096\u30a1-\u30fa\u30fc\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\U00020000-\U0003134f"
_CJK_RUN = re.compile(f"[{_CJK}]+")
# Combining marks, such as the vowels of Hindi, are no `\w` but belong to their word.
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u0e4e"
_WORD = re.compile(rf"([{_CJK}]+)|((?:[^\W_{_CJK}]|[{_MARKS}])+)")
# A PDF, or an editor, breaks lines in the middle of Chinese words.
_WRAPPED = re.compile(f"(?<=[{_CJK}])\n(?=[{_CJK}])")

_FILLER = """a about am an and any are as at be been but by can could d did do does for from had has have
he her his how i if in into is it its ll m many me much my of on or our please re s she should so some t tell
than that the their them then there these they this those to us ve was we were what when where which who why
will with would you your"""
_FILLER_WORDS = frozenset(_FILLER.split())
_FILLER_CJK = re.compile(
    "为什么|什么|怎么样|怎么|怎样|如何|多少|哪些|哪里|哪个|请问|可以|是否|能否|我们|你们|一下|[的了吗呢吧啊是我你在和有]"
)

# Of a longer query, such as a pasted page, the two ends are searched: that is where a question is.
_MAX_QUERY_CHARS = 1000


class Need(NamedTuple):
    """A word or character of a query. A passage meets it by holding any of `terms`."""

    terms: tuple[str, ...]
    weight: float


def _normal(text: str) -> str:
    return _WRAPPED.sub("", unicodedata.normalize("NFKC", text)).casefold()


def _pairs(run: str) -> list[str]:
    return list(map(add, run, run[1:]))


def index_terms(text: str) -> str:
    """What FTS5 is given. It splits and stems the other languages itself."""
    return _CJK_RUN.sub(lambda run: f" {' '.join([*run[0], *_pairs(run[0])])} ", _normal(text))


def needs(query: str) -> list[Need]:
    """What a query asks for. Words such as "what" and "the" count only if it has no others."""
    if len(query) > _MAX_QUERY_CHARS:
        query = f"{query[: _MAX_QUERY_CHARS // 2]} {query[-_MAX_QUERY_CHARS // 2 :]}"
    words = _WORD.findall(_normal(query))
    return _needs(words, skip_filler=True) or _needs(words, skip_filler=False)


def _needs(words: list[tuple[str, str]], skip_filler: bool) -> list[Need]:
    found = []
    for run, word in words:
        if word and not (skip_filler and word in _FILLER_WORDS):
            found.append(Need((word,), 1))
        kept = _FILLER_CJK.sub(lambda filler: " " * len(filler[0]), run) if skip_filler else run
        for at, character in enumerate(kept):
            if character != " ":
                # Pairs come from the whole run, since filler can be half of a word, as in 目的.
                around = slice(max(at - 1, 0), at + 2)
                alone = [character] if kept[around].strip() == character else []
                # Most Chinese words are two characters.
                found.append(Need((*_pairs(run[around]), *alone), 0.5))
    return list(dict.fromkeys(found))
