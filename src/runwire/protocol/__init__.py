"""The public contract as data: events, states, views and errors. Nothing here does I/O."""
