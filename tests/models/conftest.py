import os

import pytest

from tests.support.fake_model import FakeModel

# Read when the hub's client is imported, which some tests do in this process.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


@pytest.fixture
async def fake():
    async with FakeModel() as fake:
        yield fake


@pytest.fixture
async def closing():
    """Gives a model back, and closes it after the test."""
    models = []
    yield lambda model: models.append(model) or model
    for model in models:
        await model.close()


@pytest.fixture
def model(fake, closing):
    return closing(fake.model())


@pytest.fixture(autouse=True)
def no_accounts(monkeypatch):
    """Keep a developer's own keys and HTTP proxy out of these tests."""
    for name in list(os.environ):
        if name.upper().startswith(
            ("OPENAI_", "ANTHROPIC_", "GOOGLE_", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY")
        ):
            monkeypatch.delenv(name)
