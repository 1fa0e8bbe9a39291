"""The tools of MCP servers, through the official SDK."""

from runwire.agents.mcp.server import MCP

__all__ = ["MCP"]
