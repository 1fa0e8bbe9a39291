"""Test your own agents: a scripted model, and a server and client in the test's own process."""
