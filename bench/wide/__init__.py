"""Other inputs, each at a usual size and at ten times that: `python -m bench.wide [INPUT ...]`."""
