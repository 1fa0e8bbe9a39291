import pytest


@pytest.fixture(autouse=True)
def _model_environment(_clean_environment, fake, monkeypatch):
    for name, value in (fake.env | {"LANGSMITH_TRACING": "false"}).items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def ledger(tmp_path):
    (tmp_path / "ledger").touch()
    return tmp_path / "ledger"
