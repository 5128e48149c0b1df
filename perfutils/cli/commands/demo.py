"""Make every report from the bundled samples, with an index page."""

from perfutils import files
from perfutils.report.places import reports_folder
from perfutils.runner.notebook import Notebook, bundled

_STORY = [
    "regressions",
    "dashboard",
    "compare",
    "profile_diff",
    "hotspots",
    "roofline",
    "providers",
    "scaling",
    "stability",
    "fetch",
]
_INTRO = (
    "Each report below is one notebook, run on real ONNX Runtime recordings that come with perfutils. "
    "Start with the first: one commit changed a model, "
    "and the report fails its gate and names the commit and the operator."
)


class Flags:
    output_dir: str | None = None  # Folder for the reports and their index.html. By default reports/demo.


def main(flags: Flags) -> None:
    from perfutils.runner.publish import run_report

    folder = files.locate(flags.output_dir) if flags.output_dir else reports_folder() / "demo"
    for name in [name for name in _STORY if name in bundled()]:
        values = {"fail_on_regression": True} if name == "regressions" else {}
        report = run_report(Notebook.read(bundled()[name]), values, str(folder / name), listed=True)
        print(f"{report.summary['title']}\n  {report.summary['answer']}\n  {report.page}\n", flush=True)
    from perfutils.runner.index import write_index

    print(f"Open {write_index(folder, _STORY, _INTRO)}")
