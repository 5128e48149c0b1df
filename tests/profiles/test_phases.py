import pytest

from perfutils import InputError, read_profile
from perfutils.profiles import ProfileDiff
from perfutils.report import findings
from tests.profiles.traces import as_kineto, event, read, session


def step(tokens, context):
    """A decoder's run, whose cache makes every step's shapes new."""
    return [
        ("/h.0/ln", "LayerNormalization", 10 * tokens, {"shape": (1, tokens, 64)}),
        ("/h.0/attn/cache", "Concat", 5, {"shape": (1, 4, context, 16)}),
        ("/h.0/attn/softmax", "Softmax", 2 * (context + tokens), {"shape": (1, 4, tokens, context + tokens)}),
        ("/lm_head", "MatMul", 100 * tokens, {"shape": (1, tokens, 64)}),
    ]


@pytest.fixture(scope="module")
def decoder():
    return read(session(step(8, 0), *(step(1, context) for context in range(8, 28))))


def test_the_only_prefill_is_kept_apart_from_decoding(decoder):
    phases = decoder.phases.set_index("phase")
    overhead = 4 + 2
    assert phases.loc["prefill", ["runs", "per_run_us", "warm_up"]].tolist() == [1, 901 + overhead, True]
    assert phases.loc["decode", ["runs", "per_run_us"]].tolist() == [20, 115 + 2 * 18.5 + overhead]
    assert "first token (prefill) is 907 µs, with the warm-up" in findings.hotspots_answer(decoder)
    assert decoder.select(phase="Prefill").hotspots()["per_run_us"][0] == 800


def test_the_time_per_token_grows_with_the_context(decoder):
    assert "Each token of context adds 2 µs to the time per token." in [
        finding.headline for finding in findings.hotspots_findings(decoder)
    ]


def test_an_unknown_phase_is_refused_with_the_known_ones(decoder):
    with pytest.raises(InputError, match=r"no phase 'decod'.*prefill and decode"):
        decoder.select(phase="decod")


def test_other_runs_are_grouped_by_their_input_shapes():
    runs = [[("fc", "Gemm", 10 * size, {"shape": (size, 3)})] for size in (2, 2, 9, 2, 9)]
    assert read(session(*runs)).phases[["phase", "runs", "per_run_us"]].to_numpy().tolist() == [
        ["9x3", 2, 93],
        ["2x3", 2, 23],
    ]


def test_pytorchs_phases_are_its_record_function_spans():
    events = [event("user_annotation", "generate", 0, 1000, "main")]
    for name, start, dur in [("prompt", 10, 500), ("token_0", 600, 100), ("token_1", 800, 120)]:
        events += [event("user_annotation", name, start, dur, "main"), event("cpu_op", "aten::mm", start, 90, "main")]
    phases = read(as_kineto(events)).phases
    assert phases[["phase", "runs", "per_run_us"]].to_numpy().tolist() == [["prompt", 1, 500], ["token", 2, 110]]


def test_the_recorded_decoder():
    profile = read_profile("sample:decoder")
    assert dict(profile.phases[["phase", "runs"]].to_numpy()) == {"prefill": 2, "decode": 48}


def test_a_diff_of_decoders_keeps_a_slower_prefill_apart_from_faster_decoding():
    def decoder(prefill, decode):
        runs = [(step(8, 0), prefill), *((step(1, context), decode) for context in range(8, 28))] * 5
        return read(session(*([(name, op, time * by, more) for name, op, time, more in run] for run, by in runs)))

    diff, *others = ProfileDiff(decoder(1, 4), decoder(3, 1)).by_phase
    answer = findings.profile_diff_answer(diff, *others)
    assert answer.startswith("In decode, the candidate is faster") and "In prefill, the candidate is slower" in answer
