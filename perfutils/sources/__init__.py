"""From what a user names (files, folders, globs, frames, a store, a git repository) to a table."""

from perfutils.sources.read import read_options, read_results, read_runs

__all__ = ["read_options", "read_results", "read_runs"]
