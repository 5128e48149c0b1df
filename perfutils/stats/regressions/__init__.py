"""What changed in a history: put the runs in order, fit their levels, list what moved, and judge it."""
