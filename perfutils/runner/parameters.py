"""Reads a parameters cell without running it.

    count: int = 40  # Series to chart. [-c]

The annotation gives the parsing, the comment the help, and its closing bracket the aliases, the choices (`csv|json`,
since papermill cannot read a `Literal`) and these words: `positional`; `required`; `input` (the command line needs at
least one of the parameters so marked); `bare` (a list whose flag may stand alone, for an empty list); and `sweep`
(a number that commas or a repeated flag turn into a list).
"""

import ast
import io
import re
import tokenize
from dataclasses import dataclass
from typing import Any, Literal

from perfutils.errors import InputError

_SCALARS: dict[str, type] = {"str": str, "int": int, "float": float, "bool": bool}
_MARK = r"(?:positional|required|input|bare|sweep|--?[A-Za-z][\w-]*|[\w.-]+(?:\|[\w.-]+)+)"
_BRACKET = re.compile(rf"\s*\[({_MARK}(?:[,\s]+{_MARK})*)\]\s*$")

Shape = Literal["one", "list", "dict"]


@dataclass(frozen=True)
class Parameter:
    name: str
    default: Any
    kind: type | None  # Of one value. None for a type that no command line can give.
    shape: Shape = "one"
    choices: tuple[Any, ...] = ()
    nullable: bool = False
    help: str = ""
    marks: tuple[str, ...] = ()

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def aliases(self) -> list[str]:
        return [mark for mark in self.marks if mark.startswith("-")]


def read_parameters(source: str, place: str, inside: str | None = None) -> list[Parameter]:
    """The parameters that `source` assigns at its top level, or in the class named `inside`."""
    try:
        body = ast.parse(source).body
    except SyntaxError as error:
        raise InputError(
            f"{place}, line {error.lineno} of the parameters cell: {error.msg}. Keep only plain assignments there."
        ) from error
    if inside:
        body = next((node.body for node in body if isinstance(node, ast.ClassDef) and node.name == inside), [])
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    comments = {token.start[0]: token for token in tokens if token.type == tokenize.COMMENT}
    parameters = {}
    for node in body:
        match node:
            case ast.AnnAssign(ast.Name(name), annotation, ast.expr() as value):
                default = _literal(value)
            case ast.Assign([ast.Name(name)], value):
                default = _literal(value)
                annotation = _annotation_for(default)
            case _:
                continue
        text = _comment(node, comments)
        bracket = _BRACKET.search(text)
        marks = tuple(re.split(r"[,\s]+", bracket[1])) if bracket else ()
        declared = _type(annotation)
        if choices := next((mark for mark in marks if "|" in mark), None):
            declared["choices"] = tuple(choices.split("|"))
        parameters[name] = Parameter(name, default, help=_BRACKET.sub("", text), marks=marks, **declared)
    return list(parameters.values())


def _literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return ...


def _annotation_for(default: Any) -> ast.expr:
    """The annotation that an unannotated default implies."""
    if isinstance(default, list):
        text = f"list[{type(default[0]).__name__ if default else 'str'}]"
    else:
        text = "str | None" if default is None else type(default).__name__
    return ast.parse(text, mode="eval").body


def _comment(node: ast.stmt, comments: dict[int, tokenize.TokenInfo]) -> str:
    """The comment lines just above a statement, and those beside it."""
    first = node.lineno
    while first - 1 in comments and comments[first - 1].line.lstrip().startswith("#"):
        first -= 1
    lines = [comments[line].string for line in range(first, (node.end_lineno or first) + 1) if line in comments]
    return " ".join(re.sub(r"#\s*(noqa|type:|fmt:).*", "", line).lstrip("#").strip() for line in lines).strip()


def _type(node: ast.expr) -> dict[str, Any]:
    match node:
        case ast.BinOp(inner, ast.BitOr(), ast.Constant(None)) | ast.BinOp(ast.Constant(None), ast.BitOr(), inner):
            return {**_type(inner), "nullable": True}
        case ast.BinOp(left, ast.BitOr(), right):
            sides = _type(left), _type(right)
            return max(sides, key=lambda side: (side.get("shape") == "list", side["kind"] is float))
        case ast.Subscript(outer, inner):
            return _generic(ast.unparse(outer).rpartition(".")[2].lower(), inner)
        case ast.Name("list" | "dict" as shape):
            return {"kind": str, "shape": shape}
        case ast.Name(name):
            return {"kind": _SCALARS.get(name)}
    return {"kind": None}


def _generic(outer: str, inner: ast.expr) -> dict[str, Any]:
    items = inner.elts if isinstance(inner, ast.Tuple) else [inner]
    match outer:
        case "optional":
            return {**_type(inner), "nullable": True}
        case "literal":
            choices = tuple(_literal(item) for item in items)
            return {"kind": type(choices[0]), "choices": choices}
        case "list" | "dict":
            return {**_type(items[-1]), "shape": outer}
    return {"kind": None}
