from hypothesis import given
from hypothesis import strategies as st

from runwire.channels.splitting import size, split

texts = st.text(st.sampled_from("ab \n。，.字é\u0301\u200d👩") | st.characters(codec="utf-8"), max_size=300)


@given(texts, st.integers(4, 60), st.sampled_from(["bytes", "characters"]), st.none() | st.integers(1, 9))
def test_the_parts_fit_and_make_up_the_text(text, limit, unit, most):
    parts = split(text, limit, unit, most)
    assert "".join(parts) == text
    assert all(0 < size(part, unit) <= limit for part in parts)


def test_the_best_break_wins_unless_it_would_overrun_the_allowance():
    text = "One, two.\n\nSix. Nine and ten, then"
    assert split(text, 18, "bytes") == ["One, two.\n\n", "Six. Nine and ", "ten, then"]
    assert len(split(text, 18, "bytes", most=2)) == 2


def test_an_emoji_stays_in_one_piece():
    family = "👩\u200d👩\u200d👧"
    assert split("ab" + family, 6, "characters") == ["ab", family]
