"""A command line as values for a list of parameters. Letter case, `-` and `_` don't matter in a long flag."""

import json
import math
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from perfutils.errors import InputError, suggest
from perfutils.runner.parameters import Parameter

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_PAIR = re.compile(r"[^=/\\]+=.*", re.DOTALL)


def plain(name: str) -> str:
    """What is left of a flag's or a command's name to compare."""
    return re.sub(r"[-_]", "", name).lower()


def parse(parameters: Sequence[Parameter], words: Sequence[str], command: str, strict: bool = True) -> dict[str, Any]:
    """The values that `words` give, by parameter name. With `strict`, the command's input must be among them."""
    known = _spellings(parameters)
    given: dict[str, Any] = {}
    loose: list[str] = []
    queue = deque(words)
    while queue:
        word = queue.popleft()
        if word == "--":
            loose += queue
            break
        if not _is_flag(word):
            loose.append(word)
            continue
        flag, equals, attached = word.partition("=")
        if flag[1] != "-" and _key(flag) not in known and word[:2] in known and known[word[:2]][0].kind is not bool:
            flag, equals, attached = word[:2], "=", word[2:]  # As in -c10.
        if _key(flag) not in known:
            nearest = suggest(flag.lower().replace("_", "-"), [parameter.flag for parameter in parameters])
            raise InputError(f"{command} has no flag {flag}.{nearest or f' See perfutils {command} --help.'}")
        parameter, negated = known[_key(flag)]
        if parameter.kind is bool and parameter.shape == "one":
            follows = queue and queue[0].lower() in ("true", "false")
            said = _convert(parameter, attached if equals else queue.popleft() if follows else "true")
            given[parameter.name] = said != negated
        else:
            _store(given, parameter, [attached] if equals else _take(queue, parameter, flag))
    _place(given, parameters, loose, command)
    _check_required(given, parameters, command, strict)
    return given


def _is_flag(word: str) -> bool:
    return re.match(r"--?[A-Za-z][\w-]*(=|$)|-[a-z]\S+$", word) is not None


def _key(flag: str) -> str:
    return flag if len(flag) == 2 else "--" + plain(flag)


def _spellings(parameters: Sequence[Parameter]) -> dict[str, tuple[Parameter, bool]]:
    """Each way to write a flag, with its parameter and whether that way turns it off."""
    known = {}
    for parameter in parameters:
        if parameter.kind is bool:
            known[_key("--no" + parameter.flag)] = parameter, True
    for parameter in parameters:
        known |= {_key(flag): (parameter, False) for flag in (parameter.flag, *parameter.aliases)}
    return known


def _take(queue: deque[str], parameter: Parameter, flag: str) -> list[str]:
    """The words after a flag that are its values."""
    if not queue or _is_flag(queue[0]) or queue[0] == "--":
        if "bare" in parameter.marks:
            return []
        raise InputError(f"{flag} needs a value. For one that starts with a dash, write {flag}=VALUE.")
    values = [queue.popleft()]
    while parameter.shape != "one" and queue and not _is_flag(queue[0]) and queue[0] != "--":
        if parameter.shape == "dict" and (not _PAIR.fullmatch(queue[0]) or Path(queue[0]).exists()):
            break
        values.append(queue.popleft())
    return values


def _store(given: dict[str, Any], parameter: Parameter, values: list[str]) -> None:
    if "sweep" in parameter.marks and parameter.shape == "dict":
        for name, text in (pair for value in values for pair in _pairs(replace(parameter, kind=str), value).items()):
            given.setdefault(parameter.name, {}).setdefault(name, []).extend(_swept(parameter, text))
    elif "sweep" in parameter.marks:
        given.setdefault(parameter.name, []).extend(_swept(parameter, values[0]))
    elif parameter.shape == "list":
        given.setdefault(parameter.name, []).extend(_convert(parameter, value) for value in values)
    elif parameter.shape == "dict":
        for value in values:
            given.setdefault(parameter.name, {}).update(_pairs(parameter, value))
    elif given.setdefault(parameter.name, value := _convert(parameter, values[0])) != value:
        raise InputError(f"{parameter.flag} takes one value, and was given {given[parameter.name]} and {value}.")


def _swept(parameter: Parameter, text: str) -> list[Any]:
    if re.search(r",0\d\d\b", text):
        raise InputError(
            f"{parameter.flag}: commas part the values of a sweep, so write {text} with no thousands mark."
        )
    return [_convert(parameter, part) for part in text.strip("[]").split(",")]


def _pairs(parameter: Parameter, text: str) -> dict[str, Any]:
    if text.lstrip().startswith("{"):
        try:
            pairs = json.loads(text, parse_int=str, parse_float=str)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{parameter.flag}: {text[:80]} is not valid JSON ({error}).") from error
        return {k: _convert(parameter, v if isinstance(v, str) else json.dumps(v)) for k, v in pairs.items()}
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise InputError(f"{parameter.flag}: {text!r} is not of the form name=value.")
    return {name: _convert(parameter, value)}


def _convert(parameter: Parameter, text: str) -> Any:
    """By the declared type and never by looks: commit 1234e56 and version 1.10 stay text."""
    if parameter.choices:
        choices = {str(choice).lower(): str(choice) for choice in parameter.choices}
        if text.lower() not in choices:
            raise InputError(f"{parameter.flag}: {text!r} is not one of {', '.join(choices.values())}.")
        text = choices[text.lower()]
    if parameter.kind is None:
        raise InputError(
            f"{parameter.flag}: no flag can give its type. Declare it str, int, float, bool, list or dict."
        )
    if parameter.kind is str:
        _refuse_credentials(parameter, text)
        return text
    try:
        value = _BOOLEANS[text.lower()] if parameter.kind is bool else parameter.kind(text)
        if isinstance(value, float) and math.isnan(value):
            raise ValueError(text)
    except (KeyError, ValueError):
        wanted = {bool: "true or false", int: "a whole number"}.get(parameter.kind, "a number")
        raise InputError(f"{parameter.flag}: {text!r} is not {wanted}.") from None
    return value


def _refuse_credentials(parameter: Parameter, text: str) -> None:
    """Parameters are saved in reports and show in process lists, so an address may hold no secret."""
    if re.match(r"[a-z][a-z0-9+]+://", text, re.IGNORECASE):
        try:
            address = urlsplit(text)
        except ValueError:
            raise InputError(f"{parameter.flag}: that is not a valid address.") from None
        user = address.username and not address.scheme.startswith("abfs")  # There, it names the container.
        if user or address.password or re.search(r"(?i)(sig|token|key|secret|password)\w*=", address.query):
            raise InputError(f"{parameter.flag}: the address holds a credential. Give credentials in the environment.")


def _place(given: dict[str, Any], parameters: Sequence[Parameter], loose: list[str], command: str) -> None:
    """Hand the words that follow no flag to the positional parameters. A list takes what the others leave."""
    positional = [parameter for parameter in parameters if "positional" in parameter.marks]
    waiting = [p for p in positional if p.name not in given or (p.shape == "list" and len(positional) == 1)]
    for index, parameter in enumerate(waiting):
        later = sum(not other.nullable for other in waiting[index + 1 :])
        share = max(1, len(loose) - later) if parameter.shape == "list" else 1
        if loose:
            _store(given, parameter, loose[:share])
            del loose[:share]
    if loose:
        raise InputError(f"{command} did not expect {loose[0]!r}. See perfutils {command} --help.")


def _check_required(given: dict[str, Any], parameters: Sequence[Parameter], command: str, strict: bool) -> None:
    for parameter in parameters:
        positional = "positional" in parameter.marks
        needed = "required" in parameter.marks or (strict and positional and not parameter.nullable)
        if needed and parameter.name not in given:
            greedy = [p.flag for p in parameters if p.shape == "list" and len(given.get(p.name, ())) > 1]
            hint = f" Put it before {greedy[0]}, which takes every word after it." if positional and greedy else ""
            name = parameter.name.upper() if positional else parameter.flag
            raise InputError(f"{command} needs {name}. {parameter.help}{hint}")
    inputs = [parameter for parameter in parameters if "input" in parameter.marks]
    if strict and inputs and not any(parameter.name in given for parameter in inputs):
        raise InputError(f"{command} needs one of {', '.join(p.flag for p in inputs)}. See perfutils {command} --help.")
