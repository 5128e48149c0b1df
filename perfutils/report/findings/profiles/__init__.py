"""What to tell a reader about a `Profile`, or about a `ProfileDiff` of two."""
