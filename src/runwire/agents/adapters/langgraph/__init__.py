"""A graph runs in legs, from its input or an interrupt to the next interrupt or its end. Each is a step."""
