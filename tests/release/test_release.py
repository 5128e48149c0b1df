"""What release 0.1.0 made public still works. The surface may grow, and nothing may leave it.

`notebooks/` holds that release's notebooks, as users keep them: never edit these. `values.csv` holds figures that the
samples give, each with a tolerance in percent. Change one only to correct a wrong result.
"""

import json
from pathlib import Path

import pandas as pd
import pytest

import perfutils
from perfutils.runner.notebook import Notebook, bundled
from tests.release import surface

HERE = Path(__file__).parent
RELEASED = json.loads(surface.FILE.read_text(encoding="utf-8"))
PINNED = pd.read_csv(HERE / "values.csv", dtype=str, keep_default_na=False)
GATE_FAILS = {"compare", "regressions", "stability"}
each_report = pytest.mark.parametrize("name", RELEASED["sheets"])


def moved_values(name, sheets):
    moved = []
    for pin in PINNED[PINNED["report"] == name].itertuples():
        rows = sheets[pin.sheet].query(pin.rows) if pin.rows else sheets[pin.sheet]
        found = [len(rows)] if pin.column == "(count)" else rows[pin.column].tolist()
        tolerance = pin.tolerance_pct and float(pin.tolerance_pct) / 100
        if found != [pytest.approx(float(pin.value), rel=tolerance) if pin.tolerance_pct else pin.value]:
            moved.append(f"values.csv, line {pin.Index + 2}: {pin.sheet} {pin.column} was {pin.value} and is {found}")
    return moved


def test_names_and_signatures():
    assert surface.lost_names(RELEASED["names"], surface.names()) == []


def test_commands_and_flags():
    assert surface.lost_flags(RELEASED["commands"], surface.commands()) == []


@each_report
def test_todays_notebook_keeps_its_sheets_columns_and_values(name, tmp_path):
    sheets = surface.run_here(bundled()[name], tmp_path)
    assert surface.lost_columns(RELEASED["sheets"][name], sheets) == []
    assert moved_values(name, sheets) == []


@each_report
def test_the_released_notebook_runs_unchanged(name, cli, tmp_path):
    flags = [f"--{flag}={value}" for flag, value in surface.VALUES.get(name, {}).items()]
    done = cli("run", HERE / "notebooks" / f"{name}.ipynb", *flags, "--output-dir", tmp_path)
    assert done.returncode == (name in GATE_FAILS), done.stderr
    assert (tmp_path / f"{name}.html").exists()
    sheets = surface.read_sheets(tmp_path / f"{name}.xlsx")
    assert surface.lost_columns(RELEASED["sheets"][name], sheets) == []
    assert moved_values(name, sheets) == []


def edited(name, old, new, folder):
    path = folder / f"{name}.ipynb"
    text = (HERE / "notebooks" / path.name).read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")
    return path


def test_the_guard_sees_a_renamed_flag(tmp_path):
    renamed = Notebook.read(edited("regressions", "min_change_pct", "least_pct", tmp_path)).parameters
    current = {**RELEASED["commands"], "regressions": surface.flags(renamed)}
    assert surface.lost_flags(RELEASED["commands"], current) == ["regressions has lost min_change_pct"]


def test_the_guard_sees_a_renamed_sheet_and_a_moved_value(tmp_path):
    sheets = surface.run_here(edited("fetch", "Dropped", "Left out", tmp_path), tmp_path)
    assert surface.lost_columns(RELEASED["sheets"]["fetch"], sheets) == ["sheet Dropped is gone"]
    sheets["Tables"]["runs"] += 1
    assert moved_values("fetch", sheets) != []


def test_the_guard_sees_a_renamed_function(monkeypatch):
    monkeypatch.setattr(perfutils, "__all__", [name.replace("query_kusto", "ask_kusto") for name in perfutils.__all__])
    assert surface.lost_names(RELEASED["names"], surface.names()) == ["perfutils.query_kusto is gone"]


@pytest.mark.parametrize(
    ("current", "kept"),
    [
        ("(a, b=1, *, c=None, d=2)", True),
        ("(a=0, b=1.0, c=None, **more)", True),
        ("(a, b=1, *, c=None, d)", False),
        ("(a, d=2, b=1, *, c=None)", False),
        ("(a, b=2, *, c=None)", False),
        ("(a, *, b=1, c=None)", False),
        ("(a, b=1)", False),
        ("", False),
    ],
)
def test_the_guard_lets_a_signature_only_grow(current, kept):
    assert (surface.lost_names({"f": "(a, b=1, *, c=None)"}, {"f": current}) == []) == kept
