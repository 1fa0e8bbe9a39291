"""The HTTP edge: routes, streams and access."""
