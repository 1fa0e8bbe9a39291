"""Small, seeded damage to input that was valid."""

import itertools
from random import Random
from typing import Any

TEXTS = [
    *(
        "",
        " ",
        "\n",
        "\r\n",
        "\x00",
        "\u2028",
        "\ud83d",
        "\ude00",
        "😀",
        "灯塔",
        "a" * 300,
        "../..",
        "%",
        "1",
    ),
    *("<think>", "</think>", "<thi", "nk>", "`", '"', "{", "}", "{}", "]]>", "<", "&", "approve 12345"),
    *("error", "length", "stop", "text", "image", "event", "audio", "richText", "reasoning.text", "data: "),
]
_SCALARS = [None, True, False, 0, -1, 2, 13, 0.5, 2**63, -(2**63) - 1, 10**30, 1e308, float("nan")]
_BYTES = [
    b"\n",
    b"\r",
    b"\n\n",
    b"\xff",
    b"\xef\xbb\xbf",
    b"\x00",
    b'"',
    b"\\",
    b"\\ud800",
    b"[" * 2000,
    b":",
]
_BYTES += [b"data:", b"error:", b"[DONE]", b"<", b"&#0;", b"<![CDATA[", b"<!DOCTYPE a>", b"9" * 5000]


def text(random: Random) -> str:
    return "".join(random.choices(TEXTS, k=random.randint(1, 4)))


def mutated(random: Random, value: Any) -> Any:
    """A JSON value with one part of it removed, repeated, wrapped or replaced."""
    if isinstance(value, dict) and value and random.random() < 0.95:
        key, rest = random.choice(list(value)), dict(value)
        inner = rest.pop(key)
        return rest if random.random() < 0.1 else value | {key: mutated(random, inner)}
    if isinstance(value, list) and value and random.random() < 0.9:
        at = random.randrange(len(value))
        return [*value[:at], *[mutated(random, value[at])] * random.choice([0, 1, 1, 1, 2]), *value[at + 1 :]]
    if isinstance(value, str) and random.random() < 0.6:
        return random.choice([value + text(random), random.choice(TEXTS), text(random)])
    return random.choice([*_SCALARS, text(random), [], {}, [value], {text(random): value}])


def damaged(random: Random, data: bytes) -> bytes:
    start = random.randint(0, len(data))
    end = random.choice([start, start + 1, random.randint(start, len(data))])
    return data[:start] + random.choice([b"", random.randbytes(1), *_BYTES]) + data[end:]


def cut(random: Random, whole):
    places = sorted(random.randint(0, len(whole)) for _ in range(random.choice([1, 5, 60])))
    return [whole[a:b] for a, b in itertools.pairwise([0, *places, len(whole)]) if a < b]
