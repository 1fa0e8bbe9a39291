"""Runwire: a server for AI agents, built on one durable log per session."""
