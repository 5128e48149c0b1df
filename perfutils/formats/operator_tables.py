"""The tables of operator times in the logs of trtexec and benchmark_model. They are both results and profiles."""

import re
from typing import NamedTuple

from perfutils.notes import note


class Layer(NamedTuple):
    node: str
    op: str
    dur_us: float  # In one run, on average.


def by_operator(layers: list[Layer]) -> dict[str, float]:
    """Each operator's milliseconds in a run."""
    sums: dict[str, float] = {}
    for layer in layers:
        sums[layer.op] = sums.get(layer.op, 0) + layer.dur_us / 1000
    return sums


def tensorrt_op(layer: str) -> str:
    """The operators that a layer's name shows: `Conv + Relu` for `/a/Conv + /a/Relu` or `Conv_0 + Relu_1`."""
    if re.match(r"Reformatting CopyNode|.* (in|out)put reformatter \d", layer):
        return "Reformat"
    if layer.startswith(("{ForeignNode", "__my")):
        return "Fused (Myelin)"
    names = (part.rstrip("/").rpartition("/")[2] for part in re.split(r" \+ | \|\| |PWN\(|, |\)$", layer))
    stems = (re.sub(r"^node_|(_myl\d+)?(_\d+)*$|^\(Unnamed Layer\* \d+\) \[|\]$", "", name) for name in names)
    return " + ".join(dict.fromkeys(filter(None, stems))) or layer


def trtexec_layers(text: str) -> tuple[list[Layer], int]:
    """The last `--dumpProfile` table, and its iterations. From TensorRT 8.6 the layer's name comes last, not first."""
    heads = list(re.finditer(r"=== Profile \((\d{1,12}) iterations ?\) ===.*\n(.*)\n", text))
    if not heads:
        return [], 0
    header, runs = heads[-1][2], int(heads[-1][1])
    layers: list[Layer] = []
    numbers = r"(?P<total>\d+\.\d+) +(?P<mean>\d+\.\d+)" + r" +\d+\.\d+" * (1 + ("Median" in header))
    row = re.compile(
        rf" *{numbers} +(?P<name>.+)" if header.rstrip().endswith("Layer") else rf" *(?P<name>\S.*?) +{numbers}"
    )
    for line in text[heads[-1].end() :].split("\n"):
        found = row.fullmatch(line.partition("[I]")[2].rstrip()[:5000])
        if not found or found["name"] == "Total":
            return (layers, runs) if found else ([], runs)  # With no total, some rows may be lost.
        # The total has two decimals and the mean four, so over many iterations the total is the more exact.
        ms = float(found["total"]) / runs if runs > 100 else float(found["mean"])
        layers.append(Layer(found["name"], tensorrt_op(found["name"]), 1000 * ms))
    return [], runs


def tflite_operators(text: str) -> list[Layer]:
    """The main graph's operators in the regular runs: not initialisation, nor the repeated "Top by" table."""
    regular = text.rfind("Info for Regular Benchmark Runs")
    if regular < 0 and "Info for Benchmark Initialization" in text:
        return []
    tables = re.split(r"=+ Run Order =+.*\n", text[max(regular, 0) :], maxsplit=2)[1:]
    if not tables:
        return []
    if len(tables) > 1:
        note("The tables of subgraphs and delegates were passed over, since the main graph's nodes include their time.")
    header, *lines = tables[0].split("\n")
    names, layers = re.findall(r"\[(node type|start|first|avg ms|%|cdf%|mem KB|times called|Name)\]", header), []
    for line in lines:
        cells = re.split(r"\s*\t\s*|\s{2,}", line.strip()[:5000])[-len(names) :]
        row = dict(zip(names, cells, strict=False))
        if len(cells) < len(names) or not re.fullmatch(r"\d+(\.\d+)?", row.get("avg ms", "")):
            break
        calls = max(int(row["times called"]), 1) if row.get("times called", "").isdecimal() else 1
        name = re.sub(r"^\[(.*)\](:\d+)?$", r"\1", row.get("Name", ""))
        layers.append(Layer(name, row.get("node type", ""), 1000 * float(row["avg ms"]) * calls))
    return layers
