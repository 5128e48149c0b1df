"""Attention, LayerNorm and GELU that run as several operators, where one fused kernel would do."""

import re

import numpy as np
import pandas as pd

from perfutils.profiles.trace import tensors

_FREE = {"to", "cast", "view", "reshape", "contiguous", "dropout", "unsqueeze", "squeeze", "shape", "expand", "empty"}
_SAME = {"reducemean": "mean", "fusedmatmul": "matmul", "bmm": "matmul", "baddbmm": "matmul", "einsum": "matmul"}
_PATTERNS = {
    "attention": r"product(?: (?!product|softmax)\S+){0,80} softmax(?: (?!product|softmax)\S+){0,20} product",
    "LayerNorm": r"(?:mean sub )?pow mean add (?:sqrt div|rsqrt mul|sqrt reciprocal mul)(?: mul){0,2}(?: add)?",
    "GELU": r"(?:mul )?(?:div|mul) erf add mul(?: mul)?|(?:mul )?(?:pow|mul mul) mul add mul tanh add mul(?: mul)?",
}


def unfused(nodes: pd.DataFrame) -> pd.DataFrame:
    """For each `pattern` found, how many `times`, and their `nodes` and `time_us`.

    `nodes` are one run's outermost, in order, with all their time as `time_us`.
    """
    words = nodes["op"].astype(str).str.lower().str.removeprefix("aten::").str.strip("_").replace(_SAME)
    nodes, words = nodes[~words.isin(_FREE)], words[~words.isin(_FREE)].str.replace(" ", "")
    inputs = [tensors(text) for text in nodes["input_type_shape"]]
    # A product of two activations has two inputs with a batch each. One with weights has not.
    batched = [sum(len(tensor.shape) > 2 for tensor in given) > 1 for given in inputs]
    words = words.mask((words == "matmul") & np.array(batched, bool), "product").to_list()
    sizes, times = (
        np.array([max((one.size for one in given), default=0) for given in inputs], float),
        nodes["time_us"].to_numpy(),
    )
    text, starts, found = " ".join(words), np.cumsum([0, *(len(word) + 1 for word in words)]), []
    for pattern, regex in _PATTERNS.items():
        for match in re.finditer(rf"(?<!\S)(?:{regex})(?!\S)", text):
            rows = np.arange(*starts.searchsorted(match.span()))
            if pattern == "attention":  # Of what runs in between, only the work on the scores belongs to it.
                scores = next(sizes[row] for row in rows if words[row] == "softmax")
                rows = rows[(sizes[rows] == scores) | np.isin(rows, rows[[0, -1]])]
            found.append((pattern, 1, len(rows), times[rows].sum()))
    table = pd.DataFrame(found, columns=["pattern", "times", "nodes", "time_us"])
    return table.groupby("pattern", as_index=False).sum()
