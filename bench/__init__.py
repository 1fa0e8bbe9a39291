"""Benchmarks. README.md beside this file lists the commands."""
