"""The flags that `measure` and `bisect` share, and what they make of them."""

from typing import TYPE_CHECKING, Any

from perfutils.cli.labels import flag_labels
from perfutils.errors import InputError
from perfutils.files import locate
from perfutils.report import places

if TYPE_CHECKING:
    from pathlib import Path

    from perfutils.measure.rounds import SequentialTest
    from perfutils.measure.session import Plan


class Flags:
    # The shell command to measure. {output} stands for a fresh path for its results, and {profile} for one for an
    # operator profile; write {output}/ for a folder that exists. With no {output}, its wall time counts. [required]
    run: str = ""
    setup: str | None = None  # A shell command that runs once in each revision's checkout, such as a build.
    repo: str = "."  # The git repository, or a folder in it. The commands run in that folder of each checkout.
    max_time: float = 600  # Seconds of rounds, after which no more are added. Set-ups do not count.
    timeout: float = 600  # Seconds that one run may take.
    setup_timeout: float = 3600  # Seconds that one set-up may take.
    warmup_runs: int = 1  # Runs of each revision that do not count, before its first round.
    metric: str | None = None  # Follow only this metric.
    models: list[str] | None = None  # Follow only these benchmarks.
    tolerance_pct: float | None = None  # A change of up to this many percent does not matter. By default 2.
    alpha: float = 0.05  # The error rate, over all the looks at the evidence together.
    policy: str | None = None  # A TOML file of tolerances, budgets, directions and accepted commits.
    higher_is_better: list[str] | None = None  # Metrics, or patterns of them, that are better when higher.
    lower_is_better: list[str] | None = None  # Metrics, or patterns of them, that are better when lower.
    tag_columns: list[str] | None = None  # Columns of a plain table that are settings, not metrics.
    metric_columns: list[str] | None = None  # The columns of a plain table that are metrics.
    model: str | None = None  # The benchmark's name in the results.
    backend: str | None = None  # The backend's name in the results.
    device: str | None = None  # The device, where one history holds several.
    branch: str | None = None  # The branch to record. By default the one that a revision names.
    tag: dict[str, str] | None = None  # A setting that makes it a different benchmark, as k=v. Repeatable.
    store: str | None = None  # Also add the results to this store.
    resume: bool = False  # Go on with the measurements in --output-dir, repeating no round.
    output_dir: str | None = None  # Folder for the report and the measurements. By default a new one in reports/.


def plan(flags: Flags) -> "Plan":
    from types import SimpleNamespace

    from perfutils.measure.command import Benchmark
    from perfutils.measure.session import Plan
    from perfutils.results.labels import check_labels

    for name in ("max_time", "timeout", "setup_timeout"):
        if not 0 < getattr(flags, name) < 1e9:
            raise InputError(f"--{name.replace('_', '-')} is in seconds, and must be more than 0.")
    if not flags.run.strip():
        raise InputError("--run is empty. Give the shell command to measure.")
    if not (repo := locate(flags.repo)).is_dir():
        raise InputError(f"--repo {flags.repo}: there is no such folder.")
    benchmark = Benchmark(flags.run, {"tag_columns": flags.tag_columns, "metric_columns": flags.metric_columns})
    labels = check_labels(flag_labels(SimpleNamespace(**vars(flags) | {"repo": None})))
    limits = flags.timeout, flags.setup_timeout, flags.max_time
    return Plan(repo, benchmark, flags.setup, flags.warmup_runs, *limits, labels)


def question(flags: Flags, **more: Any) -> "SequentialTest":
    """`more` goes to `read_policy`."""
    from perfutils.measure.rounds import SequentialTest
    from perfutils.sources.policy import read_policy
    from perfutils.stats.rules import Rules

    Rules(alpha=flags.alpha)
    given = {name: getattr(flags, name) for name in ("tolerance_pct", "higher_is_better", "lower_is_better")}
    return SequentialTest(flags.metric, flags.models, read_policy(flags.policy, **given, **more), flags.alpha)


def folder(flags: Flags, report: str) -> "Path":
    """Checked before anything is measured, so that the report will not be refused afterwards."""
    if flags.output_dir is None:
        if flags.resume:
            raise InputError("--resume needs the --output-dir of the run to go on with.")
        return places.new_folder(report)
    places.check_free(locate(flags.output_dir), report)
    return locate(flags.output_dir)


def report_values(flags: Flags, *more: str) -> dict[str, Any]:
    """The flags that the report's notebook takes too."""
    names = ["metric", "models", "tolerance_pct", "policy", "higher_is_better", "lower_is_better", *more]
    return {name: value for name in names if (value := getattr(flags, name)) is not None}
