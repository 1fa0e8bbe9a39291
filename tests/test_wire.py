"""Events as bytes."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from runwire.protocol import events as e
from runwire.protocol import wire


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text('a"\\\n\x00é中😀\u2028', min_size=1, max_size=20), st.booleans())
def test_a_long_field_is_previewed_by_its_start_wherever_its_bytes_are_cut(piece, nested):
    text = piece * (20_000 // len(piece))
    value = [text] if nested else text
    entry = wire.encode("s", "r", 1, 0, e.StructuredBlock("p", "toolCall", "succeeded", {"result": value}))
    shown, whole = json.loads(entry.for_chat()), json.loads(entry.whole())
    assert shown["data"]["result"]["preview"] == (wire.dumps(value).decode() if nested else text)[:256]
    assert whole["data"]["result"] == value
    assert shown | {"data": None} == whole | {"data": None}
