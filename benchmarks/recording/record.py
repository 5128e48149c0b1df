"""Record the samples in perfutils/samples with ONNX Runtime. Use an otherwise idle machine; it takes ten minutes.

./run python benchmarks/recording/record.py [profiles] [segmenter] [decoder] [history] [commits] [providers] [sweep]
"""

import gzip
import itertools
import json
import multiprocessing
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
import pandas as pd
from models import minilm, write_decoder, write_vision_model

ROOT = Path(__file__).resolve().parents[2]
SAMPLES = ROOT / "perfutils" / "samples"
DEVICE = f"{os.cpu_count()}-core {platform.machine()}"
RUNS, CALLS, COMMITS, CHANGED_AT = 20, 20, 24, 16


def session(model: Path, profile_prefix: Path | None = None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if profile_prefix:
        options.enable_profiling, options.profile_file_prefix = True, str(profile_prefix)
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def sentence(length: int) -> dict[str, np.ndarray]:
    words = np.random.default_rng(0).integers(1000, 30000, (1, length))
    return {"input_ids": words, "attention_mask": np.ones_like(words), "token_type_ids": np.zeros_like(words)}


def save_profile(one: onnxruntime.InferenceSession, name: str) -> None:
    (SAMPLES / f"{name}.json.gz").write_bytes(gzip.compress(Path(one.end_profiling()).read_bytes(), mtime=0))


def profiles(scratch: Path) -> None:
    """MiniLM and its quantised form, called in turn so that drift hits both alike."""
    sessions = {
        name: session(minilm(quantized), scratch / name)
        for name, quantized in (("profile", False), ("profile_quantized", True))
    }
    for _, one in itertools.product(range(16), sessions.values()):
        one.run(None, sentence(64))
    for name, one in sessions.items():
        save_profile(one, name)


def segmenter(scratch: Path) -> None:
    """The segmenter before and after the commit that slowed it, called in turn."""
    sessions = {}
    for name, mode in (("profile_before", "nearest"), ("profile_after", "cubic")):
        write_vision_model(scratch / f"{name}.onnx", mode)
        sessions[name] = session(scratch / f"{name}.onnx", scratch / name)
    for _, one in itertools.product(range(2 * RUNS), sessions.values()):
        one.run(None, {given.name: np.ones(given.shape, np.float32) for given in one.get_inputs()})
    for name, one in sessions.items():
        save_profile(one, name)


def decoder(scratch: Path) -> None:
    """Three requests to a small language model: a prompt of 64 tokens, then 16 more, one at a time."""
    write_decoder(scratch / "decoder.onnx", layers=4)
    one = session(scratch / "decoder.onnx", scratch / "decoder")
    names = [given.name for given in one.get_inputs()]
    for _ in range(3):
        values = [np.arange(64)[None], *[np.zeros((1, 8, 0, 64), np.float32)] * (len(names) - 1)]
        for _ in range(17):
            scores, *cache = one.run(None, dict(zip(names, values, strict=True)))
            values = [scores[:, -1:].argmax(axis=2), *cache]
    save_profile(one, "decoder")


def one_run(model: Path, length: int) -> dict[str, object]:
    """What a device lab's job reports, under ExecuTorch's names."""
    started = time.perf_counter()
    one, feed, times = session(model), sentence(length), []
    load = time.perf_counter() - started
    for _ in range(3 + CALLS):
        started = time.perf_counter()
        one.run(None, feed)
        times.append(1000 * (time.perf_counter() - started))
    times = sorted(times[3:])
    return {
        "metadata_info.timestamp": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        "avg_inference_latency(ms)": round(np.mean(times), 3),
        "trimmean_inference_latency(ms)": round(np.mean(times[CALLS // 10 : -CALLS // 10]), 3),
        "model_load_time(ms)": round(1000 * load, 2),
        "token_per_sec": round(1000 * length / np.mean(times), 1),
    }


@contextmanager
def busy_neighbours() -> Iterator[None]:
    """Other processes that compute in bursts, as on a shared machine."""
    burst = "import random, time\nwhile True:\n sum(range(random.randrange(10**7)))\n time.sleep(random.random() / 4)"
    neighbours = [subprocess.Popen([sys.executable, "-c", burst]) for _ in range(2 * (os.cpu_count() or 1))]
    try:
        yield
    finally:
        for neighbour in neighbours:
            neighbour.kill()
            neighbour.wait()


def history(scratch: Path) -> None:
    """Repeated runs, each in a new process: pool "private" on the quiet machine, and "public" under load."""
    rows = []
    multiprocessing.set_forkserver_preload(["onnxruntime", "pandas", "onnx"])
    with multiprocessing.get_context("forkserver").Pool(1, maxtasksperchild=1) as fresh:
        for workflow, pool in itertools.product(range(1, RUNS + 1), ("private", "public")):
            with busy_neighbours() if pool == "public" else nullcontext():
                for length, backend in itertools.product((16, 32, 64), ("cpu_fp32", "cpu_int8")):
                    series = {"model": f"minilm_seq{length}", "backend": backend, "device": DEVICE, "arch": "Linux"}
                    measured = fresh.apply(one_run, (minilm(backend == "cpu_int8"), length))
                    rows.append({**series, "pool": pool, "workflow_id": workflow, "job_id": len(rows) + 1, **measured})
    table = pd.DataFrame(rows)
    table.rename(columns={"metadata_info.timestamp": "time", "arch": "os"}).to_csv(SAMPLES / "history.csv", index=False)
    names, reply = ["model", "backend", "device", "arch"], []
    for (*values, pool), group in table.groupby([*names, "pool"]):
        info = dict(zip(names, values, strict=True), total_rows=len(group))
        info["device"] += " (private)" if pool == "private" else ""
        reply.append({"groupInfo": info, "rows": group.drop(columns=[*names, "pool"]).to_dict("records")})
    (SAMPLES / "hud_reply.json.gz").write_bytes(gzip.compress(json.dumps(reply).encode(), mtime=0))


def bench(folder: Path, *flags: object) -> pd.DataFrame:
    """Run `perfutils bench`, and return its results without this machine's name and paths."""
    command = [sys.executable, "-m", "perfutils", "bench", "-o", folder, *flags]
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    results = pd.read_parquet(folder / "results.parquet")
    contexts = [{k: v for k, v in json.loads(text or "{}").items() if k != "host"} for text in results["context"]]
    return results.assign(context=[json.dumps(context, sort_keys=True) for context in contexts], source="")


def save(results: pd.DataFrame, name: str) -> None:
    (SAMPLES / name).parent.mkdir(exist_ok=True)
    results.to_parquet(SAMPLES / name, index=False, compression="zstd")


def commits(scratch: Path) -> None:
    """Three models at each commit of a scratch repository. One commit switches the segmenter to cubic upsampling."""

    def git(*words: str) -> str:
        author = ["-c", "user.name=perfutils", "-c", "user.email=", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", *author, *words], cwd=scratch, text=True).strip()

    def measure(number: int, turn: int) -> pd.DataFrame:
        git("checkout", "-q", hashes[number])
        labels = ["--commit", hashes[number], "--commit-time", git("log", "-1", "--format=%cI"), "--branch", "main"]
        models = [scratch / "segmenter.onnx", scratch / "classifier.onnx", minilm(quantized=True)]
        settings = ["-e", "CPU", "--threads", 1, "--dim", "sequence_length=32", "-t", CALLS, "--rounds", 1]
        return bench(scratch / f"{number}-{turn}", "-m", *models, *settings, *labels)

    git("init", "-q", "-b", "main")
    write_vision_model(scratch / "classifier.onnx", None)
    hashes = []
    for number in range(COMMITS):
        write_vision_model(scratch / "segmenter.onnx", "nearest" if number < CHANGED_AT else "cubic")
        git("add", "segmenter.onnx")
        git("commit", "--allow-empty", "-m", f"Step {number}")
        hashes.append(git("rev-parse", "HEAD"))
        time.sleep(1)  # Git's clock counts seconds.
    # In a random order, so that the machine's drift cannot pass for a commit's.
    turns = [(number, turn) for turn in range(2) for number in np.random.default_rng(turn).permutation(COMMITS)]
    save(pd.concat(itertools.starmap(measure, turns)), "commits.parquet")
    sides = [measure(number, turn) for turn in range(2, 8) for number in (CHANGED_AT - 1, CHANGED_AT)]
    save(pd.concat(sides[::2]), "before.parquet")
    save(pd.concat(sides[1::2]), "after.parquet")
    print("The model changed at", hashes[CHANGED_AT])


def providers(scratch: Path) -> None:
    """MiniLM in both precisions, on the CPU provider and on OpenVINO (.ci/tools.d/openvino.sh installs it)."""
    models = ", ".join(f'"{path.stem}" = {json.dumps(str(path))}' for path in (minilm(), minilm(quantized=True)))
    python = json.dumps(str(ROOT / ".tools" / "openvino" / "bin" / "python"))
    (scratch / "bench.toml").write_text(
        f"[groups.text]\nmodels = {{ {models} }}\n[providers.CPU]\n"
        '[providers.CPU-1-thread]\nprovider = "CPU"\nthreads = 1\n'
        f'[providers.OpenVINO]\npython = {python}\noptions = {{ device_type = "CPU" }}\n',
        encoding="utf-8",
    )
    settings = ["--dim", "sequence_length=64", "-t", 40, "--rounds", 8, "--reference", minilm().stem]
    results = bench(scratch / "result", "--config", scratch / "bench.toml", *settings)
    shutil.rmtree(SAMPLES / "providers", ignore_errors=True)
    save(results, "providers/results.parquet")


def sweep(scratch: Path) -> None:
    """MiniLM and its int8 variant at six batch sizes."""
    settings = ["-e", "CPU", "--threads", 1, "-t", 10, "--rounds", 4, "--no-profile", "--reference", minilm()]
    sizes = ["--dim", "sequence_length=16", "--dim", "batch_size=1,2,4,8,16,32"]
    save(bench(scratch / "result", "-m", minilm(quantized=True), *settings, *sizes), "sweep.parquet")


if __name__ == "__main__":
    recordings = {one.__name__: one for one in (profiles, segmenter, decoder, history, commits, providers, sweep)}
    for chosen in sys.argv[1:] or recordings:
        with tempfile.TemporaryDirectory() as folder:
            recordings[chosen](Path(folder))
