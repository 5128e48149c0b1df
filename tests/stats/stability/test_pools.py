import numpy as np
import pytest
from scipy import stats

from perfutils import assess_stability, read_results
from perfutils.stats import compare_pools, stability_runs
from tests.stats.made_up import many, noisy, series, together

pytestmark = pytest.mark.filterwarnings("error")
VALUES = [10.1, 10.3, 10.2, 10.6]


def pairs(primary, reference=None):
    runs = stability_runs(primary, reference)
    return compare_pools(assess_stability(runs), runs)


def test_all_private_phones_find_their_public_twin(shared):
    table = pairs(*(read_results(shared / "executorch" / f"{pool}.xlsx") for pool in ("private", "public")))
    assert len(table) == 13
    assert set(table.loc[table["os_differs"], "device"]) == {"Samsung Galaxy S22 Ultra 5G"}


def test_the_same_os_is_preferred_and_another_is_noted():
    primary = together(series(VALUES, os="13", device="Pixel 8"), series(VALUES, os="14", device="S22"))
    reference = together(
        series(VALUES * 2, os="12", device="Pixel 8"),
        series(VALUES, os="13", device="pixel8"),
        series(VALUES, os="12", device="S22"),
        series(VALUES, os="14", device="S22", tags={"batch": 8}),
    )
    assert pairs(primary, reference)[["reference_os", "os_differs"]].to_numpy().tolist() == [
        ["13", False],
        ["12", True],
    ]


def test_one_source_with_both_pools_is_paired_and_tested():
    rng = np.random.default_rng(0)
    quiet, loud = noisy(rng, 30, 0.01), noisy(rng, 30, 0.06)
    (row,) = pairs(together(series(quiet, pool="private"), series(loud, pool="public"))).itertuples()
    assert (row.pool, row.reference_pool, row.spread_differs, row.steadier) == ("private", "public", True, "primary")
    assert row.spread_p_value == pytest.approx(stats.levene(np.log(quiet), np.log(loud)).pvalue)
    assert row.mean_diff == pytest.approx(quiet.mean() - loud.mean())


def test_sides_with_the_same_names_stay_apart():
    (row,) = pairs(series(VALUES), series([20.1, 25.2, 22.3])).itertuples()
    assert (row.primary_n, row.reference_n) == (4, 3)


def test_a_change_of_level_is_not_a_difference_in_spread():
    rng = np.random.default_rng(1)
    shifted = [*noisy(rng, 30), *noisy(rng, 30, level=50)]
    assert not pairs(series(shifted), series(noisy(rng, 60)))["spread_differs"].any()


def test_equal_pools_do_not_differ():
    rng = np.random.default_rng(2)
    table = pairs(many(noisy(rng, (100, 12))), many(noisy(rng, (100, 20))))
    assert len(table) == 100
    assert not table["spread_differs"].any()


def test_pools_that_ran_different_benchmarks_are_both_primary():
    results = together(series(VALUES, pool="private"), series(VALUES, pool="public", benchmark="other"))
    assert set(assess_stability(results)["role"]) == {"primary"}
    assert pairs(results).empty
