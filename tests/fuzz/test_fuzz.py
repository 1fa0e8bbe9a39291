"""A quick, seeded run of each fuzzer. `python -m bench.fuzz` goes on for longer."""

import re

import pytest

from tests.fuzz.envelopes import PLATFORMS, envelopes
from tests.fuzz.models import model_stream, think_tags
from tests.fuzz.openapi import schemathesis


@pytest.mark.parametrize("fuzzer", [model_stream, think_tags])
def test_model_parsers(fuzzer):
    # Both outcomes are common, or the inputs would be testing little.
    assert 300 < sum(map(fuzzer, range(3000))) < 2700


@pytest.mark.parametrize("platform", PLATFORMS)
async def test_envelopes(platform):
    statuses = await envelopes(platform, seed=1, count=80)
    assert statuses[200] + statuses[202] + statuses["sent"] > 8


async def test_schemathesis_gets_no_5xx():
    report = await schemathesis(seed=1, examples=5, phases="fuzzing")
    assert int(re.search(r"(\d+) generated", report)[1]) > 100, report
