"""How costs grow with runs, readers and history: `python -m bench.scale [MEASURE ...]`."""
