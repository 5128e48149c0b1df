import numpy as np
import pytest

from perfutils import assess_stability, stats
from perfutils.report import findings
from tests.stats.made_up import many, noisy, series, together


def pool_findings(pairs, table):
    return findings.stability.steadier_pool(pairs) + findings.stability.pairing_gaps(pairs, table)


def assess(**benchmarks):
    return assess_stability(together(*(series(values, benchmark=name) for name, values in benchmarks.items())))


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(0)
    return assess(
        quiet=noisy(rng, 20, 0.003),
        loud=noisy(rng, 20, 0.2),
        coarse=[1] * 10,
        faster=[*noisy(rng, 20, 0.003), *noisy(rng, 20, 0.003, level=50)],
        warming=noisy(rng, 40, 0.003) * np.linspace(1, 1.1, 40),
        broken=["crash"] * 2,
        young=[1.25, 1.26],
    )


@pytest.mark.parametrize(
    ("severity", "words"),
    [
        ("problem", "broken has no successful run"),
        ("problem", "loud is too noisy"),
        ("warning", "coarse scores 100, but only because its timer is too coarse"),
        ("warning", "warming is drifting"),
        ("info", "faster changed level once"),
        ("info", "young has too few runs"),
        ("good", "steady enough to gate on a 5% change"),
    ],
)
def test_each_kind_of_series_gets_its_finding(mixed, severity, words):
    (found,) = (found for found in findings.stability_findings(mixed) if words in found.headline)
    assert found.severity == severity
    assert found.next_step


def test_the_answer_counts_the_series_that_can_show_the_target(mixed):
    assert findings.stability_answer(mixed).startswith("2 of 7 series can show a 5% change in latency")
    assert findings.stability_answer(mixed, target_pct=0.01).startswith("None of 7 series")
    assert "cannot be judged" in findings.stability_answer(assess(young=[1.25]))


def test_findings_stay_few_however_many_series_there_are():
    table = assess_stability(many(noisy(np.random.default_rng(1), (60, 8), 0.3)))
    headlines = [found.headline for found in findings.stability_findings(table)]
    assert len(headlines) < 10
    assert "58 more noisy series." in headlines


def test_the_gate_needs_evidence_and_a_score(mixed):
    def gate(names, limit):
        return findings.stability_gate(mixed[mixed["benchmark"].isin(names)], limit)

    assert gate(["quiet", "coarse", "young"], 90)[0]
    assert gate(["coarse"], 100)[0]
    assert not gate(["young"], 0)[0]
    assert gate(["quiet", "broken"], 90) == (False, "No run succeeded for broken.")
    passed, reason = gate(["quiet", "loud"], 90)
    assert not passed
    assert "loud" in reason and "quiet" not in reason


@pytest.mark.parametrize(
    ("public_sd", "headline"),
    [(0.1, "The private pool is steadier"), (0.002, "The private pool is noisier"), (0.02, "Neither")],
)
def test_pools_are_told_apart_only_beyond_chance(public_sd, headline):
    rng = np.random.default_rng(2)
    private, public = many(noisy(rng, (4, 25)), pool="private"), many(noisy(rng, (3, 25), public_sd), pool="public")
    runs = stats.stability_runs(private, public)
    table = assess_stability(runs)
    verdict, unpaired = pool_findings(stats.compare_pools(table, runs), table)
    assert verdict.headline.startswith(headline)
    assert unpaired.detail.endswith("of b3.")


def test_one_contrary_pair_does_not_overturn_a_clear_majority():
    rng = np.random.default_rng(3)
    private, public = noisy(rng, (12, 25), 0.01), noisy(rng, (12, 25), 0.05)
    private[0], public[0] = public[0].copy(), private[0].copy()
    runs = stats.stability_runs(many(private), many(public))
    table = assess_stability(runs)
    (verdict,) = pool_findings(stats.compare_pools(table, runs), table)
    assert verdict.headline == "The primary is steadier than the reference."
    assert verdict.detail.endswith("on the reference by more than chance for b0.")


def test_a_coarse_timer_does_not_win_the_ranking(mixed):
    (found,) = findings.stability.steadiest_groups(mixed)
    assert found.headline.startswith("The most stable model is quiet")


def test_the_finding_and_the_table_name_the_same_steadiest_device():
    devices = {"a": ([4] * 5, [10.1, 10.9, 10.4]), "b": ([10.1, 10.5, 10.3], [20.1, 21.0, 20.3])}
    runs = [series(own, device=name, benchmark=f"m{n}") for name in devices for n, own in enumerate(devices[name])]
    table = assess_stability(together(*runs))
    ranking = stats.rank_stability(table, "device")
    assert ranking["device"].tolist() == ["b", "a"] and ranking["mean_score"].idxmax() == 1
    assert "The most stable device is b" in str(findings.stability.steadiest_groups(table))


def test_a_coarse_timer_never_reads_excellent(mixed):
    coarse = mixed[mixed["benchmark"] == "coarse"]
    assert findings.stability.as_shown(coarse)["rating"].tolist() == ["Coarse timer"]
    assert "Excellent" not in findings.stability_answer(coarse)
    assert "too coarse" in findings.stability_gate(coarse, 90)[1]


@pytest.mark.parametrize(
    ("score", "words"),
    [
        (59.6, "Poor, with a score of 59.6:"),
        (59.99, "Poor, with a score of 59.9:"),
        (60 - 1e-12, "Moderate, with a score of 60:"),
    ],
)
def test_a_score_never_reads_as_a_rating_that_it_missed(score, words):
    rules = stats.StabilityRules()
    figures = stats.measure_stability(stats.stability_runs(series([10.1, 10.2, 10.4])), rules)
    table = stats.rate_stability(figures, figures["n"] * 0 + score, rules)
    assert findings.stability_interpretation(table)[0].startswith(words)


def test_the_gate_takes_a_filter_of_ones_own(mixed):
    quiet = mixed[mixed["benchmark"] == "quiet"]
    assert findings.stability_gate(quiet, 0, failing=quiet) == (False, "The notebook's own filter fails quiet.")
