"""Telling apart runs that do different work, such as a language model's prefill and its decode steps."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from perfutils.profiles.intervals import containing
from perfutils.profiles.trace import OUTSIDE, Trace, tensors

PREFILL, DECODE, EVERYTHING = "prefill", "decode", "all"
_SEES_TOKENS = re.compile(r"(?i)norm|matmul|linear|attention")


def label_runs(trace: Trace) -> pd.DataFrame:
    """For each run: its `phase` and, in a decoder, the `tokens` that it takes in and the `context` before them."""
    size = trace.runs["run"].max() + 1
    nodes = trace.nodes[["run", "node", "op", "input_type_shape"]][
        ((trace.nodes["run"] >= 0) & (trace.nodes["depth"] == 0)).to_numpy()
    ]
    table = pd.DataFrame({"phase": EVERYTHING, "tokens": np.nan, "context": np.nan}, index=range(size))
    if size < 2 or nodes["input_type_shape"].nunique() < 2:
        return table
    tokens = _tokens(nodes).reindex(table.index)
    shapes = _shapes_apart(nodes, trace.format.eager).reindex(table.index).fillna(EVERYTHING)
    attends = any(re.search("(?i)softmax|attention", op) for op in trace.nodes["op"].cat.categories)
    single = tokens == 1
    if attends and single.sum() > 1 and ((tokens > 1).any() or shapes[single].nunique() > 1):
        context = tokens.groupby((~single).cumsum()).cumsum() - tokens
        return table.assign(phase=np.where(single, DECODE, PREFILL), tokens=tokens, context=context)
    return table.assign(phase=shapes)


def spans_as_runs(trace: Trace) -> tuple[Trace, pd.Series] | None:
    """The trace with a run for each `record_function` span, and each run's name. None if it has no such spans.

    They are those of the outermost level that has several names, so that one span around everything is passed over.
    """
    spans = trace.annotations[trace.annotations["kind"] == "annotation"]
    spans = spans[~spans["name"].astype(str).str.match(r"(nccl|gloo|rccl):|enumerate\(DataLoader\)")]
    if spans.empty:
        return None
    names = spans["name"].astype(str).str.replace(r"[ _#-]*\d+$", "", regex=True)
    levels = names.groupby(spans["depth"]).nunique()
    chosen = spans["depth"] == (levels > 1).idxmax()
    spans = spans[chosen].assign(name=names[chosen]).sort_values(["file", "clock_us"], ignore_index=True)
    # The nth span of a name is one run on every rank.
    spans["run"] = (
        spans.groupby(["name", spans.groupby(["rank", "name"]).cumcount()], sort=False).ngroup().astype(np.int32)
    )

    def placed(table: pd.DataFrame, clock: pd.Series) -> pd.DataFrame:
        run, time = np.full(len(table), OUTSIDE, np.int32), clock.to_numpy()
        for file, own in spans.groupby("file"):
            start, end = own["clock_us"].to_numpy(), (own["clock_us"] + own["dur_us"]).to_numpy()
            # The backward pass runs on a thread of its own, but where spans overlap each keeps to its thread.
            apart = "thread" in table and (start[1:] < np.maximum.accumulate(end)[:-1]).any()
            for thread, places in (
                own.groupby("thread", observed=True).indices.items() if apart else [(None, slice(None))]
            ):
                rows = np.flatnonzero((table["file"] == file) & (thread is None or table["thread"] == thread))
                found = containing(time[rows], time[rows], start[places], end[places])
                run[rows] = np.append(own["run"].to_numpy()[places], OUTSIDE)[found]
        return table.assign(run=run)

    runs = (
        spans[["run", "clock_us", "file", "rank", "thread"]]
        .astype({"thread": str})
        .assign(wall_us=spans["dur_us"], step=-1, iterations=1)
    )
    runs = runs.assign(
        source=trace.files["source"].to_numpy()[runs["file"]], executor_start_us=np.nan, executor_end_us=np.nan
    )
    tables = {
        name: placed(table := getattr(trace, name), table["clock_us"])
        for name in ("nodes", "calls", "annotations", "memory")
    }
    kernels = placed(trace.kernels, trace.kernels["launch_us"].fillna(trace.kernels["clock_us"]))
    format, runs = replace(trace.format, open_ended=False), runs.sort_values(["run", "rank"], ignore_index=True)
    return replace(trace, format=format, runs=runs, kernels=kernels, **tables), spans.groupby("run")["name"].first()


def _tokens(nodes: pd.DataFrame) -> pd.Series:
    """For each run, the longest sequence that a norm, a product or attention takes in as batch, sequence, width."""
    ops, shapes = nodes["op"].array, nodes["input_type_shape"].array
    firsts = [next(iter(tensors(text)), None) for text in shapes.categories]
    lengths = np.array([one.shape[1] if one and len(one.shape) == 3 else np.nan for one in firsts])
    relevant = np.array([bool(_SEES_TOKENS.search(op)) for op in ops.categories])[ops.codes]
    return pd.Series(lengths[shapes.codes[relevant]]).groupby(nodes["run"].to_numpy()[relevant]).max()


def _shapes_apart(nodes: pd.DataFrame, eager: bool) -> pd.Series:
    """A name for each run's inputs: the first shape in which the runs differ.

    Only the first quarter of a graph is looked at, since later shapes may depend on the data, as after NonZero.
    """
    first = nodes["node"][nodes["run"] == nodes["run"].min()]
    early = nodes if eager else nodes[nodes["node"].isin(first.iloc[: len(first) // 4 + 1])]
    shapes = early["input_type_shape"].array
    sums = np.zeros(nodes["run"].max() + 1, np.uint64)
    np.add.at(sums, early["run"].to_numpy(), pd.util.hash_array(shapes.categories.to_numpy(object))[shapes.codes])
    groups = pd.Series(sums)[np.unique(nodes["run"])]
    if groups.nunique() < 2:
        return pd.Series(EVERYTHING, groups.index)
    examples = early[early["run"].isin(groups.drop_duplicates().index)]
    seen = examples.groupby("input_type_shape", observed=True)["run"].transform("nunique")
    telling = examples[seen < groups.nunique()].groupby("run")["input_type_shape"].first().astype(str)
    names: dict[int, str] = {}
    for run, group in groups.drop_duplicates().items():
        largest = max(tensors(telling.get(run, "")), key=lambda tensor: tensor.size, default=None)
        name = "x".join(map(str, largest.shape)) if largest and largest.shape else "shapes"
        names[group] = f"{name} ({len(names) + 1})" if name in names.values() else name
    return groups.map(names)
