import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from perfutils.bench.validation import PRECISIONS, Tolerance, is_zero_or_nan, validate, without_padding
from perfutils.bench.worker import Failure, load_tensors, save_tensors

EMBEDDING = np.random.default_rng(0).normal(0, 0.05, 384).astype(np.float32)
SOFTMAX = np.where(np.arange(1000) == 7, 0.99, 1e-5).astype(np.float32)


def check(actual, expected, *precision, **limits):
    return validate([{"y": actual}], [{"y": expected}], Tolerance(*precision, **limits))


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("expected", [EMBEDDING, EMBEDDING * 1e-9, EMBEDDING * 1e9, SOFTMAX])
def test_zeros_or_a_shuffle_never_pass_by_default(expected, precision):
    for wrong in (np.zeros_like(expected), np.roll(expected, 1)):
        with pytest.raises(Failure, match="values mismatch"):
            check(wrong, expected, precision)


@pytest.mark.parametrize("scale", [1e-2, 1, 1e4])
def test_rounding_to_fp16_passes_at_any_scale(scale):
    expected = EMBEDDING * scale
    gap = np.abs(expected.astype(np.float16).astype(float) - expected)
    assert check(expected.astype(np.float16), expected, "fp16") == pytest.approx(
        {"max_output_error": gap.max(), "relative_output_error": 100 * np.sqrt((gap**2).sum() / (expected**2).sum())}
    )


def test_the_user_s_limits_override_the_defaults():
    check(np.zeros_like(EMBEDDING), EMBEDDING, rtol=0, atol=20, percent_mismatch=20)
    one_off = np.r_[EMBEDDING[:-1], 9].astype(np.float32)
    check(one_off, EMBEDDING, percent_mismatch=0.27)
    with pytest.raises(Failure, match=r"1 of 384 values mismatch .* the worst is 9 "):
        check(one_off, EMBEDDING, percent_mismatch=0.26)
    with pytest.raises(Failure):
        check(EMBEDDING * 1.0001, EMBEDDING, rtol=0, atol=0)


@given(st.lists(st.floats(-10, 10), min_size=2, max_size=2), st.floats(0, 1), st.floats(0, 1))
def test_given_limits_mean_what_they_mean_in_numpy(values, rtol, atol):
    actual, expected = np.array(values[:1]), np.array(values[1:])
    try:
        passed = bool(check(actual, expected, rtol=rtol, atol=atol))
    except Failure:
        passed = False
    assert passed == np.allclose(actual, expected, rtol, atol)


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (np.r_[np.nan, np.ones(999)], np.ones(1000)),
        (np.array([np.inf]), np.array([-np.inf])),
        (np.ones((1, 3)), np.ones(3)),
        (np.array([2**60 + 1]), np.array([2**60])),
        (np.array([1001]), np.array([1000])),
        (np.array(["cat"], object), np.array(["dog"], object)),
        ([np.ones(1)], [np.ones(1), np.ones(1)]),
    ],
)
def test_what_no_default_forgives(actual, expected):
    with pytest.raises(Failure, match="result accuracy issue"):
        check(actual, expected, "fp16")


def test_nan_and_infinity_in_the_same_places_agree():
    special = np.array([np.nan, np.inf, -np.inf, 1.0])
    assert check(special, special)["max_output_error"] == 0
    assert is_zero_or_nan([{"y": np.array([0, np.nan])}]) and not is_zero_or_nan([{"y": special}])


@given(arrays.arrays(arrays.floating_dtypes() | arrays.integer_dtypes(), arrays.array_shapes(min_dims=0, min_side=0)))
def test_tensors_cross_between_processes_unchanged(tmp_path_factory, array):
    path = tmp_path_factory.getbasetemp() / "tensors.npz"
    save_tensors(path, [{"a/b:0": array, "layout": [array, np.array(["é"], object)], "map": [{2: 0.5, 1: 0.25}]}])
    (loaded,) = load_tensors(path)
    np.testing.assert_array_equal(loaded["a/b:0"], array, strict=True)
    assert loaded["layout"][1].tolist() == ["é"]
    assert [part.tolist() for part in loaded["map"][0]] == [[1, 2], [0.25, 0.5]]


def test_padding_does_not_count_toward_a_variants_error():
    expected, feed = np.ones((1, 4, 8), np.float32), {"attention_mask": np.array([[1, 1, 0, 0]])}
    actual = expected * np.array([1.1, 1.1, 50, 50], np.float32)[:, None]
    ours, theirs = (without_padding([{"y": side, "pooled": expected[:, 0, :4]}], [feed]) for side in (actual, expected))
    assert validate(ours, theirs, Tolerance(enforced=False))["relative_output_error"] == pytest.approx(10, rel=1e-4)
    assert ours[0]["pooled"].shape == (1, 4)
