"""Model streams, turned into one small set of deltas."""
