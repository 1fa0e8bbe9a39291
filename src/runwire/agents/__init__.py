"""The built-in agent and what it can do."""
