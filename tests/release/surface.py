"""Describes the public surface, and lists what a later description has lost from an earlier one.

surface.json describes release 0.1.0. To record a new release, run `python -m tests.release.surface` in its checkout.
"""

import ast
import inspect
import json
import tempfile
from importlib import import_module
from pathlib import Path

import pandas as pd

import perfutils
from perfutils import notes
from perfutils.cli.dispatch import command_flags
from perfutils.runner.notebook import Notebook, bundled

FILE = Path(__file__).with_name("surface.json")
MODULES = ["", ".stats", ".profiles", ".datasets", ".report", ".report.charts", ".report.findings"]
MADE_BY_FUNCTIONS = {"Profile", "Dataset", "Reply"}  # Their constructors take types that are not public.
# These default to None so that a policy can set them. What they then come to without one has a test of its own.
LEFT_TO_THE_POLICY = {("compare", "tolerance_pct"): "2.0", ("regressions", "min_change_pct"): "2.0"}
SAMPLES = Path(__file__).with_name("samples")  # The release's recordings, where today's are newer ones.
VALUES = {  # These also reach the cells that the defaults skip.
    "compare": {
        "fail_on_regression": True,
        "baseline": f"{SAMPLES}/before.parquet",
        "candidate": f"{SAMPLES}/after.parquet",
    },
    "hotspots": {"mapping": True},
    "providers": {"source": f"{SAMPLES}/providers"},
    "regressions": {"fail_on_regression": True, "source": f"{SAMPLES}/commits.parquet"},
    "stability": {"min_score": 99, "verbose_level": 3, "primary_file": f"{SAMPLES}/history.csv"},
}


def signature(function):
    """As text, with no annotations. A default that is not a literal is `...`."""

    def plain(parameter):
        default = parameter.default
        try:
            ast.literal_eval(repr(default))
        except (ValueError, SyntaxError):
            default = default if default is parameter.empty else ...
        return parameter.replace(annotation=parameter.empty, default=default)

    return str(inspect.Signature([plain(parameter) for parameter in inspect.signature(function).parameters.values()]))


def names():
    """Each public name, and each member of a public object, with its signature if it can be called."""
    found = {}
    for module in [import_module("perfutils" + name) for name in MODULES]:
        for name in module.__all__:
            value = getattr(module, name, None)
            if value is not None:
                called = callable(value) and name not in {*MADE_BY_FUNCTIONS, "InputError"}
                found[f"{module.__name__}.{name}"] = signature(value) if called else ""
    for kind, instance in _instances().items():
        for name in [name for name in dir(instance) if name[0] != "_" and not hasattr(tuple, name)]:
            is_method = inspect.isroutine(member := inspect.getattr_static(instance, name)) and callable(member)
            found[f"{kind}.{name}"] = signature(getattr(instance, name)) if is_method else ""
    return found


def _instances():
    from perfutils import datasets, profiles, report

    profile = profiles.read_profile("sample:profile")
    reply = datasets.fetch_reply(saved="sample:hud_reply")
    made = {
        "Dataset": datasets.select_tables(reply),
        "Finding": report.Finding("info", "A headline"),
        "Profile": profile,
        "ProfileDiff": profiles.ProfileDiff(profile, profile),
        "Reply": reply,
        "Report": report.Report("unsaved"),
        "Sides": perfutils.read_sides(["sample:before"], ["sample:after"]),
        "Store": perfutils.open_store(Path(__file__).parents[1] / "stores" / "format_1"),
    }
    notes.listen(None)
    return made


def flags(parameters):
    return {
        p.name: {
            "default": repr(p.default),
            "type": f"{p.shape} {getattr(p.kind, '__name__', None)}",
            "takes": [*map(str, p.choices), *["None"] * p.nullable] if p.choices else ["any", *["None"] * p.nullable],
            "marks": list(p.marks),
        }
        for p in parameters
    }


def commands():
    """Each command's flags. A report's flags are its notebook's parameters."""
    found = {name: flags(Notebook.read(path).parameters) for name, path in bundled().items()}
    for path in sorted((Path(perfutils.__file__).parent / "cli" / "commands").glob("[!_]*.py")):
        module = import_module(f"perfutils.cli.commands.{path.stem}")
        found[path.stem] = flags(command_flags(module))
    return found


def run_here(path, folder):
    """Run a notebook's cells in this process, with no kernel to start, and return its sheets."""
    namespace = {}
    with pd.option_context("display.max_colwidth", None):
        for cell in Notebook.read(path).content["cells"]:
            if cell["cell_type"] == "code":
                exec(cell["source"], namespace)
            if "parameters" in cell["metadata"].get("tags", ()):
                namespace.update(VALUES.get(path.stem, {}), output_dir=str(folder))
    return read_sheets(folder / f"{path.stem}.xlsx")


def read_sheets(path):
    return pd.read_excel(path, sheet_name=None, engine="calamine")


def lost_names(released, current):
    lost = [f"{name} is gone" for name in released if name not in current]
    for name, was in released.items():
        if was and name in current and not (current[name] and _takes_every_call(was, current[name])):
            lost.append(f"{name}{was} has become {name}{current[name]}")
    return lost


def _takes_every_call(released, current):
    old, new = (inspect.signature(eval(f"lambda {text[1:-1]}: None")).parameters for text in (released, current))
    old_order, new_order = ([p.name for p in side.values() if p.kind <= p.VAR_POSITIONAL] for side in (old, new))
    if new_order[: len(old_order)] != old_order:
        return False
    for name, was in old.items():
        now = new.get(name)
        if now is None or now.kind not in (was.kind, now.POSITIONAL_OR_KEYWORD):
            return False
        if was.default is not was.empty and now.default != was.default:
            return False
    added = [p for p in new.values() if p.name not in old and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return all(p.default is not p.empty for p in added)


def lost_flags(released, current):
    lost = []
    for command, was in released.items():
        now = current.get(command, {})
        lost += [f"{command} has lost {name}" for name in was if name not in now]
        for name in [name for name in was if name in now]:
            old, new = was[name], now[name]
            default = LEFT_TO_THE_POLICY.get((command, name), "None") if new["default"] == "None" else new["default"]
            same = (old["default"], old["type"]) == (default, new["type"])
            takes = set(old["takes"]) <= set(new["takes"])
            marks = set(old["marks"]) - {"required"} <= set(new["marks"])
            if not (same and takes and marks):
                lost.append(f"{command}: {name} was {old} and is {new}")
        for name, new in now.items():
            if "required" in new["marks"] and "required" not in was.get(name, {}).get("marks", ()):
                lost.append(f"{command} now requires {name}")
        old_order, new_order = ([name for name in side if "positional" in side[name]["marks"]] for side in (was, now))
        if new_order[: len(old_order)] != old_order:
            lost.append(f"{command} took {old_order} by position and takes {new_order}")
    return lost


def lost_columns(released, sheets):
    lost = [f"sheet {name} is gone" for name in released if name not in sheets]
    for name in [name for name in released if name in sheets]:
        lost += [f"sheet {name} has lost {column}" for column in released[name] if column not in sheets[name]]
    return lost


def _record():
    sheets = {}
    for name, path in bundled().items():
        with tempfile.TemporaryDirectory() as folder:
            sheets[name] = {sheet: list(frame) for sheet, frame in run_here(path, Path(folder)).items()}
    parts = {"names": names(), "commands": commands(), "sheets": sheets}
    FILE.write_text(_as_json(parts) + "\n", encoding="utf-8")


def _as_json(value, depth=0):
    """One line for each name, flag and sheet."""
    if not isinstance(value, dict) or depth == 3:
        return json.dumps(value)
    lines = [f"{' ' * (depth + 1)}{json.dumps(key)}: {_as_json(item, depth + 1)}" for key, item in value.items()]
    return "{\n" + ",\n".join(lines) + "\n" + " " * depth + "}"


if __name__ == "__main__":
    _record()
