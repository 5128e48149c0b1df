"""Find the commit that changed a benchmark, by measuring.

It first confirms that the two ends differ. It then halves the range along first parents, skips commits that do not
build, and measures the culprit against its parent once more. Your checkout is not touched.
"""

from pathlib import Path

from perfutils.cli import measuring, terminal
from perfutils.cli.labels import connected_store
from perfutils.errors import InputError

QUESTION = "regressions"


class Flags(measuring.Flags):
    good: str = ""  # A revision from before the change. [required]
    bad: str = ""  # A revision that has the change. [required]
    max_time: float = 3600  # Seconds of rounds, after which the search stops. Set-ups do not count.


def main(flags: Flags) -> int:
    import pandas as pd

    from perfutils import measure
    from perfutils.measure.bisection import Bisection
    from perfutils.measure.checkouts import log, resolve
    from perfutils.measure.session import open_session, save
    from perfutils.results import COLUMNS
    from perfutils.runner.notebook import Notebook
    from perfutils.runner.publish import run_report
    from perfutils.sources.git import git

    plan, question = measuring.plan(flags), measuring.question(flags)
    good, bad = (resolve(plan.repo, name) for name in (flags.good, flags.bad))
    if good.in_place or bad.in_place:
        raise InputError("bisect needs two commits. Commit the working tree first.")
    if good.commit == bad.commit or git(plan.repo, "merge-base", good.commit, bad.commit, check=False) != good.commit:
        raise InputError(f"--good {flags.good} must be an ancestor of --bad {flags.bad}. Are they the wrong way round?")
    commits = [good, *log(plan.repo, "--reverse", "--first-parent", "--ancestry-path", f"{good.commit}..{bad.commit}")]
    if len(commits) == 1:  # The good commit lies on a side branch.
        commits += log(plan.repo, "--reverse", "--topo-order", "--ancestry-path", f"{good.commit}..{bad.commit}")
    store = connected_store(flags.store)

    folder = measuring.folder(flags, "bisect")
    with open_session(plan, folder, [good.key, bad.key], flags.resume) as session:
        outcome = Bisection(session, commits, question).run()
    if store is not None:
        print(f"Added {store.add(session.results().dropna(subset='value'))} new rows to {store.location}.")
    tables = {
        "before": outcome.sides[0][COLUMNS],
        "after": outcome.sides[1][COLUMNS],
        "steps": pd.DataFrame(outcome.steps),
    }
    values = {name: str(save(table, session.folder / f"{name}.parquet")) for name, table in tables.items()}
    given = measuring.report_values(flags, "repo") | {"alpha": question.rules.alpha, "series": outcome.series["series"]}
    given["suspects"] = [revision.commit for revision in outcome.suspects]
    notebook = Notebook.read(Path(measure.__file__).with_name("bisect.ipynb"))
    return terminal.print_report(run_report(notebook, values | given, str(folder)))
