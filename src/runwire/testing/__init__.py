"""Test your own agents: a scripted model, and a server and client in the test's own process."""

from runwire.testing.harness import Harness
from runwire.testing.model import HANG, Call, Fail, ScriptedModel, Think

__all__ = ["HANG", "Call", "Fail", "Harness", "ScriptedModel", "Think"]
