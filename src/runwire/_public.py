"""The names that `from runwire import …` offers."""

from runwire.agents.agent import Agent
from runwire.agents.functions import agent
from runwire.agents.tools import Approval, Tool, ToolError, tool
from runwire.app import Runwire
from runwire.protocol.errors import RunError, SetupError
from runwire.protocol.events import Attachment, Hit
from runwire.protocol.users import User
from runwire.runtime.questions import Decision, Input, InputExpired
from runwire.runtime.run import Card, Run, current_run
from runwire.runtime.steps import StepUnknown

__all__ = [
    "Agent",
    "Approval",
    "Attachment",
    "Card",
    "Decision",
    "Hit",
    "Input",
    "InputExpired",
    "Run",
    "RunError",
    "Runwire",
    "SetupError",
    "StepUnknown",
    "Tool",
    "ToolError",
    "User",
    "agent",
    "current_run",
    "tool",
]
