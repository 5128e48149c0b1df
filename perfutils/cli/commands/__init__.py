"""The commands that are not notebooks: one module each, found by its name."""
