"""How often `profile-diff` is wrong on real sessions: false alarms on one model, and misses of a real slowdown."""

import itertools
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("recording")))

import numpy as np
from models import minilm, write_vision_model
from record import sentence, session

from perfutils import read_profile
from perfutils.profiles import Profile, ProfileDiff

SESSIONS, RUNS = 8, 20


def record(model: Path, feed: dict[str, np.ndarray], folder: Path) -> Profile:
    one = session(model, folder / "profile")
    for _ in range(RUNS):
        one.run(None, feed)
    path = Path(one.end_profiling())
    profile = read_profile(path)
    path.unlink()
    return profile


def regressed(baseline: Profile, candidate: Profile) -> set[str]:
    operators = ProfileDiff(baseline, candidate).operators
    return set(operators.loc[operators["verdict"] == "regressed", "op"])


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, image = Path(name), {"image": np.ones((1, 3, 128, 128), np.float32)}
        cases = {"MiniLM": (minilm(), sentence(64))}
        for mode in ("nearest", "cubic"):
            write_vision_model(folder / f"{mode}.onnx", mode)
            cases[f"segmenter, {mode}"] = folder / f"{mode}.onnx", image
        rounds = [{case: record(*inputs, folder) for case, inputs in cases.items()} for _ in range(SESSIONS)]
    pairs = list(itertools.permutations(rounds, 2))
    for case in cases:
        alarms = sum(bool(regressed(old[case], new[case])) for old, new in pairs)
        print(f"{case}, unchanged: an operator is called regressed in {alarms} of {len(pairs)} pairs of sessions")
    found = sum("Resize" in regressed(old["segmenter, nearest"], new["segmenter, cubic"]) for old, new in pairs)
    print(f"Nearest against cubic: Resize is called regressed in {found} of {len(pairs)}")


if __name__ == "__main__":
    main()
