"""Files made from a store. A format is one module here with a `write` function, and a line in `export`."""
