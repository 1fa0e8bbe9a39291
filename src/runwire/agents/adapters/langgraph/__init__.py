"""A graph runs in legs, from one stop, such as an interrupt, to the next. Each leg is a step."""
