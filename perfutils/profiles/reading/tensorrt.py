"""TensorRT: trtexec's `--exportProfile` JSON, its `--dumpProfile` table in a log, and `--exportLayerInfo`."""

import re
from typing import Any

import pandas as pd

from perfutils.errors import InputError
from perfutils.formats import logs
from perfutils.formats.operator_tables import Layer, tensorrt_op, trtexec_layers
from perfutils.profiles.format import UNKNOWN, Format
from perfutils.profiles.reading.events import Input
from perfutils.profiles.reading.totals import of_means, whole_file
from perfutils.profiles.trace import Trace

FORMAT = Format("TensorRT", totals=True)
_TYPES = {
    "FP32": "float",
    "Float": "float",
    "FP16": "float16",
    "Half": "float16",
    "BF16": "bfloat16",
    "BFloat16": "bfloat16",
}
_TYPES |= {"Int8": "int8", "INT8": "int8", "FP8": "float8", "Int32": "int32", "Int64": "int64", "Bool": "bool"}


def read(file: Input) -> Trace | pd.DataFrame | None:
    if re.match(rb'\W*"Layers"\s*:', file.head):
        (info,) = whole_file(file).json
        return pd.DataFrame(list(map(_described, info["Layers"])))
    if re.search(rb'"(timeMs|averageMs)"\s*:', file.head[:5000]) and b'"percentage"' in file.head:
        content = whole_file(file)
        if content.json.damage:
            raise InputError(f"{file.path}, {content.json.damage[0]}, so layers may be missing. Export it again.")
        records = content.json.records()
        runs = next((int(record["count"]) for record in records if "count" in record), 1)
        layers = []
        for number, one in enumerate(records, 1):
            if "count" in one and "percentage" not in one:
                continue
            name, time = one.get("name"), one.get("averageMs", one.get("timeMs"))
            if not isinstance(name, str) or not isinstance(time, int | float):
                raise InputError(f"{file.path}: entry {number} lacks a layer's name, or its time as a number.")
            layers.append(Layer(name, tensorrt_op(name), 1000 * time / (1 if "averageMs" in one else runs)))
        return of_means(FORMAT, file, layers, runs)
    if b"TensorRT.trtexec" not in file.head and b"=== Profile (" not in file.head:
        return None
    layers, runs = trtexec_layers(logs.log_text(whole_file(file), ""))
    if not layers:
        raise InputError(f"{file.path}: has no whole table of layers. Run trtexec with --dumpProfile, to its end.")
    return of_means(FORMAT, file, layers, runs)


def _described(layer: dict[str, Any] | str) -> dict[str, str]:
    if isinstance(layer, str):  # Built without --profilingVerbosity=detailed, an engine keeps only names.
        return {"node": layer}
    inputs, outputs = ([_tensor(tensor) for tensor in layer.get(side, ())] for side in ("Inputs", "Outputs"))
    return {
        "node": layer["Name"],
        "op": layer["LayerType"],
        "precision": (inputs or outputs or [UNKNOWN])[0].partition("(")[0],
        "input_type_shape": ",".join(inputs),
        "output_type_shape": ",".join(outputs),
    }


def _tensor(tensor: dict[str, Any]) -> str:
    words = re.findall(r"\w+", tensor.get("Format/Datatype") or tensor.get("Datatype", ""))
    dtype = next((_TYPES[word] for word in words if word in _TYPES), UNKNOWN)
    return f"{dtype}({'x'.join(map(str, tensor['Dimensions']))})"
