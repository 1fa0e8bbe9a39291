import pytest


@pytest.fixture
def store_kind():
    """So each `serve` in a test is one more node of the same cluster."""
    return "redis"
