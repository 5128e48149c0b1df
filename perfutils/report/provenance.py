"""The values of the running notebook's parameters, however it was started."""

import ast
import json
from contextlib import suppress
from typing import Any

import pandas as pd
from IPython.core.getipython import get_ipython

from perfutils.words import count


def notebook_parameters() -> dict[str, Any]:
    """The current value of each name that the parameters cell assigns. Empty outside a notebook.

    A kernel cannot see cell tags, so the parameters cell is known as the last one that declared `output_dir: ...`.
    Nothing else in the namespace is read, since it may hold credentials.
    """
    namespace = getattr(get_ipython(), "user_ns", {})
    for source in reversed(namespace.get("In", [])):
        with suppress(SyntaxError):
            body = ast.parse(source).body
            declared = [ast.unparse(node.target) for node in body if isinstance(node, ast.AnnAssign)]
            if "output_dir" in declared:
                plain = [ast.unparse(node.targets[0]) for node in body if isinstance(node, ast.Assign)]
                values = {name: namespace[name] for name in declared + plain if name in namespace}
                del values["output_dir"]
                return json.loads(json.dumps(values, default=_as_text, skipkeys=True), parse_constant=str)
    return {}


def _as_text(value: object) -> str:
    return f"a DataFrame of {count(len(value), 'row')}" if isinstance(value, pd.DataFrame | pd.Series) else str(value)
