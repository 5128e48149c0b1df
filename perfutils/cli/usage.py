"""The text of a command's --help."""

import shutil
import textwrap
from collections.abc import Sequence

from perfutils.runner.parameters import Parameter


def describe(parameters: Sequence[Parameter], command: str, summary: str) -> str:
    width = min(shutil.get_terminal_size((100, 24)).columns, 110)
    positional = [parameter for parameter in parameters if "positional" in parameter.marks]
    slots = [f"[{_slot(p)}]" if p.nullable else _slot(p) for p in positional]
    rows = [(_usage(p), _help(p)) for p in [*positional, *(p for p in parameters if p not in positional)]]
    rows += [("--debug", "Show the traceback of an error."), ("-h, --help", "Show this text.")]
    lines = [" ".join(["usage: perfutils", command, *slots, "[flags]"]), ""]
    lines += [textwrap.fill(" ".join(part.split()), width) + "\n" for part in summary.split("\n\n")]
    for usage, text in rows:
        wrapped = textwrap.wrap(text, max(width - 32, 30)) or [""]
        lines += [f"  {usage}"] if len(usage) > 28 else [f"  {usage:30}{wrapped.pop(0)}"]
        lines += [" " * 32 + line for line in wrapped]
    return "\n".join(line.rstrip(" ") for line in lines)


def _slot(parameter: Parameter) -> str:
    return parameter.name.upper() + ("..." if parameter.shape == "list" else "")


def _usage(parameter: Parameter) -> str:
    if parameter.kind is bool:
        negatable = parameter.default is not False
        return ", ".join([*parameter.aliases, parameter.flag, *(["--no" + parameter.flag[1:]] if negatable else [])])
    flags = ", ".join(sorted([parameter.flag, *parameter.aliases], key=lambda flag: len(flag) > 2))
    if "positional" in parameter.marks:
        return f"{_slot(parameter)}, {flags}"
    value = "|".join(map(str, parameter.choices)) or ("TEXT" if parameter.kind is str else "N")
    return f"{flags} {'NAME=VALUE' if parameter.shape == 'dict' else value}{'' if parameter.shape == 'one' else '...'}"


def _help(parameter: Parameter) -> str:
    default = parameter.default
    text = " ".join(map(str, default)) if isinstance(default, list) else str(default)
    if text.startswith("sample:"):
        return f"{parameter.help} To try it: {text}"
    if default is False or default in (None, ..., "", [], {}):
        return parameter.help
    return f"{parameter.help} Default: {'on' if default is True else text}"
