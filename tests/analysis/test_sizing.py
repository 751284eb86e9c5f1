import random

import pytest

from sandbox_exporter.analysis.cpu_sizing import CpuUse
from sandbox_exporter.analysis.sizing import Candidate, format_limit, round_up, size_memory
from sandbox_exporter.analysis.statistics import Percentile
from sandbox_exporter.units import MIB
from tests.report import made_up

BRIEF = {"ended_at": "2027-01-02T10:00:00.400Z"}
SHAPES = {
    "lognormal": lambda chance: 1000 * chance.lognormvariate(0, 0.7),
    "heavy tail": lambda chance: 200 * chance.paretovariate(1.5),
    "two humps": lambda chance: chance.gauss(6000, 500) if chance.random() < 0.02 else chance.gauss(500, 50),
    "narrow": lambda chance: chance.uniform(900, 1000),
}


def run(need_mib=100, **fields):
    return made_up.excerpt(made_up.record("a", need_mib, **fields))


def bare(**fields):
    return made_up.excerpt({"id": "a", "phase": "terminated", **fields})


def memory(runs, kill_share=0.01):
    return size_memory(made_up.table(runs), kill_share)


def cpu(runs):
    use = CpuUse(binding_share=0.05)
    for each in runs:
        use.add(each)
    return use.sizing()


@pytest.mark.parametrize("shape", SHAPES)
def test_the_limit_keeps_its_promise_on_runs_that_it_was_not_fitted_on(shape):
    chance, draw = random.Random(3), SHAPES[shape]
    unseen = [draw(chance) * MIB for _ in range(20_000)]
    kept = []
    for _ in range(60):
        limit = chance.choice([None, 4096, 16384])
        needs = [draw(chance) for _ in range(chance.choice([25, 100, 400, 1500]))]
        sizing = memory([run(need, limit_mib=limit) for need in needs], chance.choice([0.01, 0.05]))
        if sizing.limit_bytes:
            kept.append(
                100 * sum(need > sizing.limit_bytes for need in unseen) / len(unseen) <= sizing.kill_pct_at_most
            )
    assert len(kept) >= 40
    assert sum(kept) / len(kept) >= 0.95


def test_the_limit_is_not_dragged_up_by_outliers_within_the_share():
    sizing = memory([run(400, limit_mib=None)] * 1998 + [run(30_000, limit_mib=None)] * 2)
    assert (sizing.limit_bytes, sizing.request_bytes, sizing.kill_pct_at_most) == (448 * MIB, 448 * MIB, 1)


def test_few_runs_get_a_weaker_promise_and_very_few_get_no_number():
    assert memory([run()] * 59).kill_pct_at_most == 5
    sizing = memory([run()] * 19)
    assert (sizing.limit_bytes, sizing.request_bytes) == (None, None)
    assert "needs 20" in sizing.advice[0]


def test_killed_runs_are_lower_bounds():
    sizing = memory([run(300)] * 92 + [run(5000)] * 8)
    assert (sizing.limit_bytes, sizing.trial_limit_bytes) == (None, 2048 * MIB)
    assert sizing.need_bytes["p90"] == Percentile(300 * MIB, lower_bound=False)
    assert sizing.need_bytes["p95"] == Percentile(1024 * MIB, lower_bound=True)
    assert sizing.candidates == (
        Candidate(256 * MIB, 100, 100),
        Candidate(512 * MIB, 8, 8),
        Candidate(1024 * MIB, 8, 8),
        Candidate(2048 * MIB, 0, 8),
    )


def test_when_every_run_was_killed_there_is_only_a_limit_to_try():
    sizing = memory([run(5000)] * 30)
    assert (sizing.limit_bytes, sizing.trial_limit_bytes) == (None, 2048 * MIB)


def test_runs_under_a_raised_limit_settle_what_the_old_one_hid():
    needs = [300] * 360 + [1500] * 40
    before = [run(need) for need in needs]
    assert memory(before + [run(need, limit_mib=4096) for need in needs]).limit_bytes == 1792 * MIB
    assert memory(before + [run(50, limit_mib=4096)] * 400).limit_bytes is None


def test_cache_that_no_reading_shows_at_the_peak_is_not_taken_off():
    usage = {"memory_unreclaimable_peak_bytes": 20 * MIB, "memory_cache_peak_bytes": 2970 * MIB}
    sizing = memory([run(3072, limit_mib=None, usage=usage)] * 300)
    assert (sizing.limit_bytes, sizing.candidates[0].killed_pct_at_least) == (3584 * MIB, 0)
    assert "cannot tell their need from page cache" in sizing.advice[-1]


def test_a_limit_that_cache_filled_is_not_raised():
    assert memory([run(1024, usage={"memory_unreclaimable_peak_bytes": 20 * MIB})] * 300).limit_bytes == 1024 * MIB


def test_a_sampled_peak_gives_no_number_and_says_how_to_measure():
    sizing = memory([run(110, limit_mib=None, usage={"memory_peak_sampled": True})] * 300)
    assert (sizing.limit_bytes, sizing.request_bytes, sizing.trial_limit_bytes) == (None, None, None)
    assert ("only sampled" in sizing.advice[0], "To measure" in sizing.advice[1]) == (True, True)


def test_a_run_whose_end_was_missed_can_raise_a_limit_but_not_vouch_for_one():
    sizing = memory([run(100)] * 59 + [run(700, usage={"exact": False})] * 400)
    assert (sizing.limit_bytes, sizing.kill_pct_at_most) == (896 * MIB, 5)


def test_a_killed_child_makes_the_peak_a_lower_bound():
    assert memory([run(1024, usage={"oom_kills": 1})] * 5 + [run()] * 20).need_bytes["max"].lower_bound


def test_a_kill_far_below_its_own_limit_does_not_blame_that_limit():
    assert made_up.table([run(100, reason="OOMKilled")]).needs() == [100 * MIB]


def test_unmeasured_runs_are_never_taken_for_small_ones():
    missed = run(1, usage={"exact": False}, **BRIEF)
    assert memory([missed] * 500 + [run(700)] * 30).request_bytes == 768 * MIB
    sizing = memory([bare()] * 50 + [bare(exit_code=137)] * 50)
    assert (sizing.limit_bytes, sizing.trial_limit_bytes, sizing.candidates) == (None, None, ())


def test_kills_with_no_peak_still_count_against_the_limit():
    sizing = memory([run()] * 30 + [bare(exit_code=137)] * 70)
    assert (sizing.limit_bytes, sizing.request_bytes) == (None, None)
    assert sizing.candidates[-1].killed_pct_at_most == 70


def test_limits_are_round():
    assert [round_up(mib * MIB) // MIB for mib in (0, 17, 512, 513, 1100, 7000)] == [16, 20, 512, 640, 1280, 7168]


def test_a_limit_reads_as_exactly_what_it_is():
    assert [format_limit(mib * MIB) for mib in (448, 1280, 1536, 2048)] == ["448 MiB", "1280 MiB", "1.5 GiB", "2 GiB"]


def test_cpu_follows_the_busiest_second_and_requests_the_mean():
    sizing = cpu([run()] * 30)
    assert (sizing.request_cores, sizing.limit_cores, sizing.throttled_runs) == (0.5, 1, 0)


def test_fan_out_gets_caps_and_no_higher_limit():
    sizing = cpu([run(size={"visible_cpus": 192}, usage={"cpu_throttled_seconds": 900})] * 30)
    assert (sizing.limit_cores, sizing.fanout_runs) == (2, 30)
    assert "Cap their threads" in sizing.advice[0]
    assert sizing.peak_cores["p50"].lower_bound


def test_throttling_without_fan_out_gets_the_cores_that_it_waited_for():
    sizing = cpu([run(size={"cpu": 0.25, "visible_cpus": 1}, usage={"cpu_throttled_seconds": 60})] * 30)
    assert (sizing.limit_cores, sizing.fanout_runs) == (0.75, 0)


def test_one_thread_under_half_a_cpu_gets_a_whole_one():
    sizing = cpu([run(size={"cpu": 0.5, "visible_cpus": 64}, usage={"cpu_throttled_seconds": 29})] * 30)
    assert (sizing.limit_cores, sizing.fanout_runs) == (1, 0)


def test_a_mean_alone_supports_a_request_but_no_cpu_limit():
    sizing = cpu([bare(usage={"cpu_seconds": 10}, seconds=100)] * 30)
    assert (sizing.request_cores, sizing.limit_cores) == (0.1, None)
