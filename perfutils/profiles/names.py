"""What the names of operators, nodes and kernels say."""

import re
import subprocess
from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase

from perfutils.notes import note

NODE_SUFFIX = "_kernel_time"
COPY_OPS = ("MemcpyToHost", "MemcpyFromHost", "Memcpy")

_HASH = re.compile(r"(?<![0-9A-Za-z])(?:\d{10,}|(?=[a-f]*\d)[0-9a-f]{16,})(?![0-9A-Za-z])")
_JOINED = re.compile(r" \+ | \|\| |PWN\(|, |\)$")
_REWRITTEN = re.compile(r"(_quant\w*|_Q[48]|_nchwc|/\w+Fusion/?\w*)+$")
_SERIAL = re.compile(r"_token_\d+")


def without_hashes(name: str) -> str:
    """`name` with # for each hash, as those change from one session to the next."""
    return _HASH.sub("#", name)


def stable_names(nodes: Iterable[str]) -> dict[str, str]:
    """For each node, a distinct name without hashes or the optimiser's serial numbers, which any edit shifts."""
    stable, seen = {}, Counter[str]()
    for node in sorted(nodes, key=lambda node: (len(node), node)):
        plain = _SERIAL.sub("_token_#", without_hashes(node))
        seen[plain] += 1
        stable[node] = plain if seen[plain] == 1 else f"{plain} ({seen[plain]})"
    return stable


def same_origin(nodes: Iterable[str]) -> list[int]:
    """A number for each node, which those share that were made from any of the same nodes of the original graph.

    TensorRT joins their names, as `Conv_0 + Relu_1`. ONNX Runtime adds to one, as `/a/MatMul_quant`.
    """
    from scipy.cluster.hierarchy import DisjointSet

    origins = [
        [node]
        if node.startswith("Reformatting")
        else [_REWRITTEN.sub("", part) for part in _JOINED.split(node) if part] or [node]
        for node in nodes
    ]
    sets, numbers = DisjointSet(name for names in origins for name in names), dict[str, int]()
    for first, *others in origins:
        for other in others:
            sets.merge(first, other)
    return [numbers.setdefault(sets[names[0]], len(numbers)) for names in origins]


def matching(names: Iterable[str], patterns: list[str], suffix: str = "") -> list[str]:
    """The names that equal one of `patterns`, or match it as a glob. They may also match with `suffix` added."""
    exact, globs = set(patterns), [pattern for pattern in patterns if re.search(r"[*?\[]", pattern)]
    full_globs = [glob for glob in globs if suffix and glob.endswith(suffix.lstrip("_"))]
    return [
        name
        for name in names
        if name in exact
        or name + suffix in exact
        or any(fnmatchcase(name, glob) for glob in globs)
        or any(fnmatchcase(name + suffix, glob) for glob in full_globs)
    ]


def matching_nodes(names: Iterable[str], patterns: list[str]) -> list[str]:
    """As `matching`, where a node also goes by the name of its event."""
    return matching(names, patterns, NODE_SUFFIX)


def layer_path(node: str) -> tuple[str, ...]:
    """The layers around a node, outermost first: `/encoder/layer.0/MatMul` is in `encoder`, then `layer.0`."""
    if "/" in node:
        parts = [part for part in node.split("/") if part]
        return tuple(parts[:-1])
    parts = re.findall(r"[^.]+(?:\.\d+(?=\.))*", node)
    return tuple(parts[:-1])


def demangle(names: Iterable[str], program: str) -> dict[str, str]:
    """A readable name for each mangled C++ name, from one call of `program`. Empty if that cannot be run."""
    mangled = [name for name in names if re.fullmatch(r"(?:_?_Z|\?)[!-~]+", name)]
    if not mangled or not program:
        return {}
    try:
        done = subprocess.run(
            [program],
            input="\n".join(mangled) + "\n",
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=20,
            check=True,
        )
        return {old: new.strip() or old for old, new in zip(mangled, done.stdout.splitlines(), strict=True)}
    except (OSError, ValueError, subprocess.SubprocessError):
        note(f"Kernel names are left mangled, because {program} is missing or gave no answer.")
        return {}
