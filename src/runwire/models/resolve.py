"""From a name such as `openai:gpt-5` to a model."""

from runwire.models.base import Model
from runwire.models.openai.endpoint import PROVIDERS
from runwire.models.openai.model import OpenAIModel
from runwire.protocol.errors import SetupError


def resolve_model(spec: str | Model) -> Model:
    """Does no I/O: keys are read and weights are loaded by `Model.start`."""
    if isinstance(spec, Model):
        return spec
    provider, _, name = spec.strip().partition(":") if isinstance(spec, str) else ("", "", "")
    if not name or provider not in PROVIDERS:
        raise SetupError(f"{spec!r} is not a model. Write PROVIDER:NAME, such as openai:gpt-5, or local:")
    return OpenAIModel(name, provider=provider)
