"""Add result files to a store.

Rows that the store already has are not added again, so it is safe to repeat an import.
"""

import sys

from perfutils import notes
from perfutils.cli.labels import ci_labels, flag_labels, store_location
from perfutils.cli.shared import LabelFlags, TableFlags

QUESTION = "regressions"


class Flags(LabelFlags, TableFlags):
    source: list[str] = []  # Results to add: files, folders, globs or another store. [positional]
    store: str | None = None  # A folder, bucket or Kusto address. By default PERFUTILS_STORE, else ./perf-history.
    profile: list[str] | None = None  # A profile of the same run, whose operator times are kept with it.
    wait: bool = True  # Wait until Kusto confirms the rows. With --no-wait they are only queued.


def main(flags: Flags) -> None:
    from perfutils.results.plain.convert import COLUMNS_READ
    from perfutils.sources import read_results
    from perfutils.stores import is_store, open_store

    store = open_store(store_location(flags.store))
    reading = {name: getattr(flags, name) for name in TableFlags.__annotations__}
    with notes.collect() as heard:
        results = read_results(flags.source, **reading, **flag_labels(flags))
    notes.pass_on(heard)
    if flags.profile:
        from perfutils.sources.operators import with_profile

        results = with_profile(results, flags.profile)
    roles = {text.partition(COLUMNS_READ)[2]: text for text, _ in heard if COLUMNS_READ in text}
    for text in list(roles.values())[:5]:
        print(text, file=sys.stderr)
    if any(map(is_store, flags.source)):  # History that is being copied was not measured by this CI job.
        new = store.add(results, wait=flags.wait)
    else:
        job = ci_labels()
        results["branch"] = results["branch"].mask(results["branch"] == "", job.get("branch", ""))
        new = store.add(results, wait=flags.wait, default_commit=job.get("commit", ""))

    rows = f"{new} new row" + "s" * (new != 1)
    if new and store.queues and not flags.wait:
        outcome = f"{rows} for {store.location} queued, not confirmed"
    else:
        outcome = f"Added {rows} to {store.location}"
    print(f"{outcome}; {len(results) - new} already there." if new < len(results) else f"{outcome}.")
