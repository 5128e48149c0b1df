"""Whether a provider's outputs are the expected ones."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from perfutils.bench.worker import Failure, Tensors

WRONG_OUTPUT = "result accuracy issue"  # The EP perf harness's words, which dashboards count.
PRECISIONS = {"fp32": (1e-3, 0.0), "tf32": (1e-2, 1.0), "fp16": (3e-2, 1.0), "int8": (0.2, 5.0)}
"""From finest to coarsest: the relative tolerance, and the percentage of values that may miss it."""
_MASK = re.compile(r"(attention|input)_mask")


@dataclass(frozen=True)
class Tolerance:
    """A value is right within `atol + rtol × |expected|`. What is None comes from the precision.

    The default `atol` is the relative tolerance times the output's root mean square, so it suits any scale.
    """

    precision: str = "fp32"
    rtol: float | None = None
    atol: float | None = None
    percent_mismatch: float | None = None
    enforced: bool = True  # If not, the error is only measured, and nothing fails but what has no size, such as NaN.

    @property
    def budget_pct(self) -> float:
        """The relative tolerance, as a limit on the error of an output as a whole."""
        return 100 * (PRECISIONS[self.precision][0] if self.rtol is None else self.rtol)


def validate(actual: list[Tensors], expected: list[Tensors], tolerance: Tolerance) -> dict[str, float]:
    """The largest error of any value, and of any output as a percentage of its norm. Wrong outputs are a `Failure`."""
    errors = [(0.0, 0.0)]
    for number, (got, wanted) in enumerate(zip(actual, expected, strict=False)):
        if len(got) == len(wanted) and got.keys().isdisjoint(wanted):  # Converters rename outputs, and keep the order.
            got = dict(zip(wanted, got.values(), strict=True))
        for name, value in wanted.items():
            place = f"output {name}" + (f" of test set {number}" if len(expected) > 1 else "")
            if name not in got:
                raise Failure(WRONG_OUTPUT, f"{place} is missing.")
            ours, theirs = list(_arrays(got[name])), list(_arrays(value))
            if len(ours) != len(theirs):
                raise Failure(WRONG_OUTPUT, f"{place} holds {len(ours)} tensors, not {len(theirs)}.")
            errors += [_compare(one, other, tolerance, place) for one, other in zip(ours, theirs, strict=True)]
    largest, relative = np.max(errors, axis=0)
    return {"max_output_error": float(largest), "relative_output_error": float(100 * relative)}


def without_padding(outputs: list[Tensors], feeds: list[Tensors]) -> list[Tensors]:
    """The outputs for only those tokens that the attention mask keeps. What a model gives for padding is never used."""

    def kept(value: Any, mask: Any) -> Any:
        per_token = isinstance(value, np.ndarray) and value.ndim > 2 and value.shape[:2] == np.shape(mask)
        return value[mask != 0] if per_token and mask.any() else value

    masks = [next((value for name, value in feed.items() if _MASK.fullmatch(name)), None) for feed in feeds]
    return [{name: kept(value, mask) for name, value in one.items()} for one, mask in zip(outputs, masks, strict=False)]


def is_zero_or_nan(outputs: list[Tensors]) -> bool:
    """Whether every value is zero or NaN, so that agreeing with them proves little."""
    arrays = (array for tensors in outputs for array in _arrays(list(tensors.values())))
    return all(array.dtype.kind == "f" and not np.nan_to_num(array).any() for array in arrays)


def _arrays(value: Any) -> Iterator[np.ndarray]:
    if isinstance(value, list):
        for item in value:
            yield from _arrays(item)
    else:
        yield value


@np.errstate(all="ignore")
def _compare(actual: np.ndarray, expected: np.ndarray, tolerance: Tolerance, place: str) -> tuple[float, float]:
    if actual.shape != expected.shape:
        raise Failure(WRONG_OUTPUT, f"{place} has shape {list(actual.shape)}, not {list(expected.shape)}.")
    same = np.ravel(actual == expected)
    if same.all():
        return 0.0, 0.0
    if not (actual.dtype.kind in "fiub" and expected.dtype.kind in "fiub"):
        raise Failure(WRONG_OUTPUT, f"{place}: {np.sum(~same):,} of {same.size:,} values differ.")
    got, wanted = actual.astype(float).ravel(), expected.astype(float).ravel()
    same |= np.isnan(got) & np.isnan(wanted)
    finite = np.isfinite(got) & np.isfinite(wanted)
    gap = np.where(finite, np.abs(got - wanted), 0.0)
    norm = float(np.linalg.norm(wanted[finite]))
    scale = norm / np.sqrt(finite.sum()) if norm else 1e-3  # The root mean square.

    usual, allowed = PRECISIONS[tolerance.precision]
    measured = expected.dtype.kind == "f" or (
        tolerance.precision == "int8" and expected.dtype.kind in "iu" and expected.itemsize == 1
    )
    default = usual if measured else 0.0  # Labels and indices are right or wrong.
    relative = float(np.linalg.norm(gap) / scale / np.sqrt(max(finite.sum(), 1)) if measured else 1 - same.mean())
    rtol = default if tolerance.rtol is None else tolerance.rtol
    atol = default * scale if tolerance.atol is None else tolerance.atol
    wrong = ~same & ~(finite & (gap <= atol + rtol * np.abs(wanted)) & bool(rtol or atol))
    if not tolerance.enforced:
        wrong, allowed = wrong & ~finite, 0.0
    elif tolerance.percent_mismatch is not None:
        allowed = tolerance.percent_mismatch
    elif (measured and relative > 3 * usual) or (wrong & ~finite).any():
        allowed = 0.0  # A few values may be off, but not the few that carry the answer, as in a softmax.
    if 100 * wrong.mean() > allowed:
        worst = int(np.argmax(np.where(wrong, np.where(finite, gap, np.inf), -1)))
        raise Failure(
            WRONG_OUTPUT,
            f"{place}: {wrong.sum():,} of {wrong.size:,} values mismatch (rtol {rtol:.3g}, atol {atol:.3g}); "
            f"the worst is {got[worst]:.6g} where {wanted[worst]:.6g} is expected. "
            + ("If that is acceptable, set --rtol, --atol or --percent-mismatch." * tolerance.enforced),
        )
    return float(gap.max()), relative
