"""A candidate against its baseline: `pair_runs` lines their runs up, and the rest read its table."""
