"""Drawing and prompting in a terminal. Whatever comes from the server passes through `text.safe`."""
