"""Runs any benchmark command at git revisions, for `perfutils measure` and `perfutils bisect`.

A `session` gives each revision one of its `checkouts`, runs the `command` there in rounds, and saves each round.
`rounds` says how many are enough, and `bisection` chooses the revisions to try.
"""
