"""What a plain table means, whether it came from a file or is a DataFrame.

Each column gets a role (`roles`), each cell of a metric gives a measurement (`measurements`), and `convert` labels
those and finds the runs.
"""
