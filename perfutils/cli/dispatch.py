"""Finds the command that a command line names, and runs it."""

import ast
import inspect
import re
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType, SimpleNamespace

import perfutils
from perfutils import files
from perfutils.cli import flags, terminal
from perfutils.cli.usage import describe
from perfutils.errors import BAD_INPUT, InputError, suggest
from perfutils.runner.notebook import Notebook, bundled
from perfutils.runner.parameters import Parameter, read_parameters

_COMMANDS = {path.stem: path for path in sorted((Path(__file__).parent / "commands").glob("[!_]*.py"))}
_RUN = "Run any notebook of yours as a report: perfutils run NOTEBOOK [its flags]."
_OUTPUT_DIR = Parameter("output_dir", None, str, help="Folder for the report. By default a new one in reports/.")


def dispatch(words: list[str]) -> int:
    if not words or words[0] == "help" or _wants_help(words[:1]):
        if words[1:]:
            return dispatch([words[1], "--help"])
        print(_overview())
        return 0 if words else BAD_INPUT
    if words[0].lower() == "--version":
        print(f"perfutils {perfutils.__version__}")
        return 0
    names = {flags.plain(name): name for name in [*bundled(), *_COMMANDS, "run"]}
    name = names.get(flags.plain(words[0]))
    if name is None:
        hint = suggest(words[0].lower(), map(_dashed, names.values())) or " See perfutils --help."
        raise InputError(f"there is no command {words[0]}.{hint}")
    if name == "run":
        return _run_own_notebook(words[1:])
    if name in _COMMANDS:
        return _run_command(name, words[1:])
    return _run_notebook(Notebook.read(bundled()[name]), words[1:], _dashed(name), strict=True)


def _run_own_notebook(words: list[str]) -> int:
    at = next((index for index, word in enumerate(words) if word.endswith(".ipynb")), 0)
    if not words or words[at].startswith("-"):
        if not _wants_help(words):
            raise InputError("run needs a notebook: perfutils run NOTEBOOK [its flags].")
        print(f"usage: perfutils run NOTEBOOK [flags]\n\n{_RUN}\nperfutils run NOTEBOOK --help lists those flags.")
        return 0
    return _run_notebook(Notebook.read(words[at]), words[:at] + words[at + 1 :], f"run {words[at]}", strict=False)


def _run_notebook(notebook: Notebook, words: list[str], command: str, strict: bool) -> int:
    parameters = notebook.parameters
    if not any(parameter.name == "output_dir" for parameter in parameters):
        parameters.append(_OUTPUT_DIR)
    if _wants_help(words):
        print(describe(parameters, command, f"{notebook.title} {notebook.summary}"))
        return 0
    values = flags.parse(parameters, words, command, strict)
    declared = next(parameter.default for parameter in parameters if parameter.name == "output_dir")
    own = str(notebook.working_folder / files.locate(declared)) if declared and isinstance(declared, str) else None
    output_dir = values.pop("output_dir", own)
    from perfutils.runner.publish import run_report

    return terminal.print_report(run_report(notebook, values, output_dir))


def command_flags(module: ModuleType) -> list[Parameter]:
    """A command's `Flags` class is read like a parameters cell, unless it takes the flags of a notebook."""
    if hasattr(module, "FLAGS_FROM"):
        return [p for p in Notebook.read(bundled()[module.FLAGS_FROM]).parameters if p.name not in module.WITHOUT]
    # Each class up to `object` has flags. A subclass's come first, and override its base's.
    sources = [(Path(inspect.getfile(base)), base.__name__) for base in module.Flags.__mro__[:-1]]
    declared = [p for path, own in sources for p in read_parameters(path.read_text("utf-8"), path.name, inside=own)]
    return list({p.name: next(q for q in declared if q.name == p.name) for p in declared}.values())


def _run_command(name: str, words: list[str]) -> int:
    module = import_module(f"perfutils.cli.commands.{name}")
    parameters = command_flags(module)
    if _wants_help(words):
        print(describe(parameters, name, module.__doc__ or ""))
        return 0
    values = module.Flags() if hasattr(module, "Flags") else SimpleNamespace()
    vars(values).update({p.name: p.default for p in parameters if p.default is not ...})
    vars(values).update(flags.parse(parameters, words, name))
    return module.main(values) or 0


def _wants_help(words: list[str]) -> bool:
    return any(word.lower() in ("-h", "--help") for word in words)


def _dashed(name: str) -> str:
    return name.replace("_", "-")


def _overview() -> str:
    """Each notebook under its question, with the plain commands whose `QUESTION` names that notebook."""
    headings, groups = {}, {}
    for name, path in bundled().items():
        with suppress(InputError):  # Running a damaged notebook says what is wrong with it.
            notebook = Notebook.read(path)
            headings[name], groups[name] = notebook.title, {name: notebook.summary}
    others: dict[str, str] = {}
    for name, path in _COMMANDS.items():
        source = path.read_text(encoding="utf-8")
        question = next((p.default for p in read_parameters(source, name) if p.name == "QUESTION"), "")
        groups.get(question, others)[name] = ast.get_docstring(ast.parse(source)) or ""
    lines = ["usage: perfutils COMMAND [flags]"]
    for key, entries in {"": others | {"run": _RUN}, **groups}.items():
        lines += ["", headings.get(key, "Where do I start?")]
        for name, text in entries.items():
            sentence = re.split(r"(?<=\.)\s", text)[0]
            lines.append(terminal.wrap(f"  {_dashed(name):14}{sentence}", indent=" " * 16))
    lines += ["", "perfutils COMMAND --help lists a command's flags. Start with: perfutils demo"]
    return "\n".join([*lines, "Exit status: 0 done, 1 a gate failed, 2 bad input or usage, 3 anything else."])
