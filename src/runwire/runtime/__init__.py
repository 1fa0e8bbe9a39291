"""Accepting, scheduling and running messages, and feeding their events to readers."""
