"""Builds profiles for tests, in the layouts that ONNX Runtime and PyTorch write."""

import json
import random
import tempfile
from pathlib import Path

from perfutils import read_profile

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


def event(cat, name, ts, dur, tid=1, **args):
    return {"cat": cat, "pid": 1, "tid": tid, "dur": dur, "ts": ts, "ph": "X", "name": name, "args": args}


def node(name, op, ts, dur, tid=1, provider=CPU, shape=(2, 3), **args):
    shapes = [{"float": list(shape)}]
    return event(
        "Node", f"{name}_kernel_time", ts, dur, tid, op_name=op, provider=provider, input_type_shape=shapes, **args
    )


def run(ts, dur, tid=1):
    return event("Session", "model_run", ts, dur, tid)


def kernel(name, ts, dur, parent=None, op=None, **args):
    link = {"parent_name": f"{parent}_kernel_time"} if parent else {}
    sizes = {f"{what}_{axis}": "1" for what in ("block", "grid") for axis in "xyz"} | {"block_x": "256"}
    return event("Kernel", name, ts, dur, -1, **sizes, **link, **({"op_name": op} if op else {}), **args)


def session(*runs, gap=1, outside=2):
    """Runs one after another. Each is a list of (name, op, dur), with an optional dict of options for `node`."""
    events, now = [event("Session", "session_initialization", 0, 90)], 100
    for nodes in runs:
        began = now
        now += outside // 2
        for name, op, dur, *options in nodes:
            events.append(node(name, op, now + gap, dur, **dict(*options)))
            now += gap + dur
        events.append(event("Session", "SequentialExecutor::Execute", began + outside // 2, now - began - outside // 2))
        now += outside // 2
        events.append(run(began, now - began))
        now += 10
    return events


def as_onnx_runtime(events, escape=True):
    """One event a line, with ONNX Runtime's own spacing. Up to 1.27 it escaped nothing."""

    def value(item):
        return f'"{item}"' if isinstance(item, str) and not escape else json.dumps(item, ensure_ascii=False)

    def line(e):
        args = ",".join(f'"{key}" : {value(item)}' for key, item in e["args"].items())
        return (
            f'{{"cat" : "{e["cat"]}","pid" :{e["pid"]},"tid" :{e["tid"]},"dur" :{e["dur"]},"ts" :{e["ts"]},'
            f'"ph" : "X","name" :{value(e["name"])},"args" : {{{args}}}}}'
        )

    return ("[\n" + ",\n".join(map(line, events)) + "\n]\n").encode()


def as_kineto(events):
    trace = {"schemaVersion": 1, "traceEvents": events, "deviceProperties": [{"id": 0}, {"id": 1}], "traceName": "t"}
    return json.dumps(trace, indent=2).encode()


def write(path, events):
    path.write_bytes(events if isinstance(events, bytes) else as_onnx_runtime(events))
    return path


def read(events, start=None, **options):
    """The profile of some events, or of a file's bytes."""
    with tempfile.TemporaryDirectory() as folder:
        return read_profile(write(Path(folder, "profile.json"), events), **options).select(start)


def self_times(profile, by="op"):
    return dict(profile.hotspots(by)[[by, "self_us"]].itertuples(index=False))


def noisy(seed, runs=16, noise=0.02, speed=1.0, drift=0.0, lengths=(1,), **factors):
    """A session of six operators. `factors` slow some of them, and `drift` gives each a speed of its own."""
    chance = random.Random(seed)
    usual = {"MatMul": 6000, "Softmax": 1500, "Add": 900, "Gelu": 700, "Reshape": 500, "Gather": 400}
    usual = {op: us * speed * factors.get(op, 1) * chance.lognormvariate(0, drift) for op, us in usual.items()}

    def nodes(length):
        return [
            (op.lower(), op, round(us * length * chance.lognormvariate(0, noise)), {"shape": (length,)})
            for op, us in usual.items()
        ]

    return read(session(*(nodes(lengths[n % len(lengths)]) for n in range(runs))))
