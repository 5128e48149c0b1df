"""A module for each benchmark tool's own output, with its `TITLE` and `read`. `formats.base` has the contract."""
