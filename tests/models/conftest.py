import pytest

from tests.support.fake_model import FakeModel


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
