import numpy as np
import pytest
from onnx import TensorProto, helper

from perfutils.bench import inputs
from perfutils.bench.worker import Failure
from tests.bench.zoo import save, tensor, write_set


def signature(folder, *declared, nodes=(), **weights):
    return inputs.read_signature(save(folder / "model.onnx", nodes, declared, [tensor("y", [1])], **weights))


@pytest.mark.parametrize(
    ("axes", "dims", "shape"),
    [
        (["batch_size", "sequence_length"], {}, (1, 32)),
        (["batch_size", "sequence_length"], {"sequence_length": 7}, (1, 7)),
        (["N", 3, None, None], {"x:3": 10}, (1, 3, 224, 10)),
        ([-1, "a", "b", 3], {}, (1, 224, 224, 3)),
        (["b", "past_length + 1"], {"past_length": 4}, (1, 5)),
        ([], {}, ()),
    ],
)
def test_dynamic_sizes(tmp_path, axes, dims, shape):
    assert inputs.generate(signature(tmp_path, tensor("x", axes)), dims)["x"].shape == shape


def test_token_ids_stay_within_the_table_and_the_mask_is_open(tmp_path):
    declared = [tensor(name, [1, 500], TensorProto.INT64) for name in ("ids", "attention_mask", "token_type_ids")]
    nodes = [helper.make_node("Identity", ["ids"], ["same"]), helper.make_node("Gather", ["table", "same"], ["y"])]
    model = signature(tmp_path, *declared, tensor("table", [5, 2]), nodes=nodes, table=np.zeros((5, 2), np.float32))
    feed = inputs.generate(model, {})
    assert {name: set(value.flat) for name, value in feed.items()} == {
        "ids": {0, 1, 2, 3, 4},
        "attention_mask": {1},
        "token_type_ids": {0},
    }
    np.testing.assert_array_equal(feed["ids"], inputs.generate(model, {})["ids"])


@pytest.mark.parametrize(
    ("declared", "message"),
    [(tensor("x", [1], TensorProto.BFLOAT16), "Give the model test data"), (tensor("x", [2**40, 2**40]), "not fit")],
)
def test_inputs_that_cannot_be_made_are_a_failure(tmp_path, declared, message):
    with pytest.raises(Failure, match=message):
        inputs.generate(signature(tmp_path, declared), {})


def test_test_data_goes_by_number_and_then_by_name(tmp_path):
    model = signature(tmp_path, *(tensor(f"in{number}", []) for number in range(12)))
    values = [np.array(number, np.float32) for number in range(12)]
    write_set(
        tmp_path / "test_data_set_10", [("in1", values[1]), ("in0", values[0]), ("stale", values[2]), *values[3:]]
    )
    write_set(tmp_path / "test_data_set_2", values)
    sets = inputs.find_test_sets(tmp_path)
    assert [folder.name for folder in sets] == ["test_data_set_2", "test_data_set_10"]
    for folder in sets:
        assert inputs.read_test_set(folder, "input", model.inputs, {}) == {f"in{n}": n for n in range(12)}
    (sets[0] / "input_11.pb").unlink()
    with pytest.raises(Failure, match="has 11 input files, and the model has 12"):
        inputs.read_test_set(sets[0], "input", model.inputs, {})


def test_random_inputs_are_seeded_and_keep_ranges_and_shape_tensors():
    feed = {"ids": np.arange(10, 110), "x": np.linspace(-1, 1, 50, dtype=np.float32), "shape": np.array([3, 1])}
    first, again, other = (inputs.randomize(feed, seed) for seed in (1, 1, 2))
    for name in ("ids", "x"):
        assert (first[name] == again[name]).all() and (first[name] != other[name]).any()
        assert feed[name].min() <= first[name].min() and first[name].max() <= feed[name].max()
        assert first[name].dtype == feed[name].dtype
    assert first["shape"].tolist() == [3, 1]


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "empty"), (b"\x00\xff" * 9, "corrupt"), (b"version https://git-lfs", "Git LFS")]
)
def test_a_file_that_is_no_model_says_why(tmp_path, content, cause):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(Failure, match=cause):
        inputs.read_signature(tmp_path / "model.onnx")


@pytest.mark.parametrize(("dims", "total"), [({}, 1501), ({"total_sequence_length": 2048}, 2048)])
def test_a_decoders_mask_covers_its_cache_and_its_new_tokens(tmp_path, dims, total):
    declared = {
        "input_ids": ["batch_size", "sequence_length"],
        "attention_mask": ["batch_size", "total_sequence_length"],
        "past.0.key": ["batch_size", 3, "past_sequence_length", "kv_cache_dim"],
    }
    model = signature(tmp_path, *(tensor(name, axes) for name, axes in declared.items()))
    feed = inputs.generate(model, {"sequence_length": 1, "past_sequence_length": 1500} | dims)
    assert [value.shape for value in feed.values()] == [(1, 1), (1, total), (1, 3, 1500, 64)]
