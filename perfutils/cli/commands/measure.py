"""Run any benchmark command at git revisions, and compare them.

Each revision gets a worktree of its own, and they run in rounds that take turns. Rounds are added until every series
is decided against the first revision, or --max-time is spent. Your checkout is not touched.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

from perfutils.cli import measuring, terminal
from perfutils.cli.labels import connected_store
from perfutils.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

QUESTION = "compare"


class Flags(measuring.Flags):
    at: list[str] | None = None  # Revisions, the baseline first. A dot, the default, is the working tree as it is.
    rounds: int | None = None  # Run just this many rounds. By default, 5 of one revision and as needed of several.
    fail_on_regression: bool = False  # Exit with status 1 on a regression or a new failure.
    # Make these fail the gate too, and turn it on: any of missing, inconclusive and unchecked. [bare]
    fail_on: list[str] | None = None
    accept: list[str] | None = None  # Commits whose changes are meant, and pass the gate.


def main(flags: Flags) -> int:
    from perfutils.measure.checkouts import WORKING_TREE, resolve
    from perfutils.measure.rounds import until_decided
    from perfutils.measure.session import open_session, save
    from perfutils.results import COLUMNS
    from perfutils.runner.notebook import Notebook, bundled
    from perfutils.runner.publish import run_report
    from perfutils.sources.git import full_hashes

    plan = measuring.plan(flags)
    flags.accept = flags.accept and [full_hashes(plan.repo, flags.accept).get(name, name) for name in flags.accept]
    question = measuring.question(flags, fail_on=flags.fail_on, accept=flags.accept)
    revisions = [resolve(plan.repo, name, copy) for copy, name in enumerate(flags.at or [WORKING_TREE])]
    if len(revisions) == 1 and (flags.fail_on_regression or flags.fail_on is not None):
        raise InputError("a gate needs two revisions, such as --at main HEAD.")
    if flags.rounds is not None and flags.rounds < 1:
        raise InputError("--rounds must be at least 1.")
    if flags.rounds or len(revisions) == 1:
        question = replace(question, looks=[flags.rounds or 5])
    question = replace(question, alpha=flags.alpha / max(len(revisions) - 1, 1))
    store = connected_store(flags.store)

    folder = measuring.folder(flags, "compare")
    with open_session(plan, folder, [revision.key for revision in revisions], flags.resume) as session:
        sides = [side[COLUMNS] for side in until_decided(session, revisions, question)]
    paths = [save(side, session.folder / f"{one.key}.parquet") for one, side in zip(revisions, sides, strict=True)]
    if store is not None:
        print(f"Added {sum(map(store.add, sides))} new rows to {store.location}.")
    if len(revisions) == 1:
        print(f"{_medians(question.runs(sides[0]), flags.metric)}\n\nThe results are in {paths[0]}.")
        return 0

    values = measuring.report_values(flags, "fail_on_regression", "fail_on", "accept") | {"alpha": question.rules.alpha}
    values |= {"repo": flags.repo} if revisions[0].commit else {}
    statuses = []
    for revision, path in zip(revisions[1:], paths[1:], strict=True):
        files = {"baseline": str(paths[0]), "candidate": str(path)}
        own = folder if len(revisions) == 2 else folder / revision.key
        statuses.append(
            terminal.print_report(run_report(Notebook.read(bundled()["compare"]), values | files, str(own)))
        )
    return max(statuses)


def _medians(runs: "pd.DataFrame", metric: str | None) -> str:
    from perfutils.results import select_metric, series_labels
    from perfutils.words import count, quantity, visible

    runs = select_metric(runs, metric).dropna(subset="value")
    return "\n".join(
        f"{visible(name)}: {quantity(values.median(), str(unit))}, the median of {count(len(values), 'run')} "
        f"from {quantity(values.min(), str(unit))} to {quantity(values.max(), str(unit))}"
        for (name, unit), values in runs.groupby([series_labels(runs, with_metric=True), "unit"])["value"]
    )
