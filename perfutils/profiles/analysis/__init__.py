"""From a `Trace` to the tables that answer questions about it."""
