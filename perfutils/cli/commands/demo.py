"""Make every report from the bundled samples, with an index page."""

from perfutils import files
from perfutils.report.places import reports_folder
from perfutils.runner.notebook import Notebook, bundled

STORY: dict[str, dict[str, object]] = {  # Each notebook, in order, with the values that are not its defaults.
    "regressions": {"fail_on_regression": True},
    "compare": {},
    "profile_diff": {"baseline": "sample:profile_before", "candidate": "sample:profile_after"},
    "dashboard": {},
    "hotspots": {},
    "roofline": {"phase": "decode"},
    "providers": {},
    "scaling": {"budget_ms": 30},
    "stability": {},
    "fetch": {},
}
_INTRO = (
    "Each report below is one notebook, run on real ONNX Runtime recordings that come with perfutils. "
    "The first four follow one slowdown: the gate on main names its commit, a comparison with the parent confirms it, "
    "two profiles name the node, and the dashboard keeps it open."
)


class Flags:
    output_dir: str | None = None  # Folder for the reports and their index.html. By default reports/demo.


def main(flags: Flags) -> None:
    from perfutils.runner.publish import run_report

    folder = files.locate(flags.output_dir) if flags.output_dir else reports_folder() / "demo"
    for name in [name for name in STORY if name in bundled()]:
        report = run_report(Notebook.read(bundled()[name]), STORY[name], str(folder / name), listed=True)
        print(f"{report.summary['title']}\n  {report.summary['answer']}\n  {report.page}\n", flush=True)
    from perfutils.runner.index import write_index

    print(f"Open {write_index(folder, list(STORY), _INTRO)}")
