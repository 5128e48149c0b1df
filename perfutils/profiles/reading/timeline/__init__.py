"""From timed events to a `Trace`: what nests in what, which run it is in, and who launched each kernel."""
