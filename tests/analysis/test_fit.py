"""Made-up runs with a known truth. `-s` prints how each answer compares with it."""

import random
from itertools import accumulate

import pytest

from sandbox_exporter.analysis.excerpt import Excerpt, SizeExcerpt, UsageExcerpt
from sandbox_exporter.analysis.fit import Node, fit_on
from sandbox_exporter.analysis.runs import RunTable
from sandbox_exporter.analysis.sizing import size_memory
from sandbox_exporter.units import MIB
from tests.analysis.test_sizing import SHAPES

GIB = 1024 * MIB
LIMIT = 8 * GIB


def table(needs, *, limit=LIMIT, seconds=lambda need: 60, cores=0.01):
    runs = RunTable()
    for need in needs:
        peak, lived = round(min(need, limit or need)), seconds(need)
        usage = UsageExcerpt(memory_peak_bytes=peak, memory_need_at_least_bytes=peak, cpu_seconds=cores * lived)
        record = Excerpt(id="", phase="terminated", size=SizeExcerpt(memory_bytes=limit), usage=usage, seconds=lived)
        runs.add(record, "confirmed" if need > (limit or need) else "no")
    return runs


def fit(runs, node, helpers=()):
    return fit_on(node, runs, size_memory(runs, 0.01), helpers)


@pytest.mark.parametrize("large_runs_last", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_risk_is_kept_on_runs_that_it_was_not_fitted_on(shape, large_runs_last):
    chance, node = random.Random(1), Node(cores=64, memory_bytes=64 * GIB, risk=0.01)
    seconds = (lambda need: min(need, LIMIT) / MIB) if large_runs_last else lambda need: 60

    def draw(count):
        return [SHAPES[shape](chance) * MIB for _ in range(count)]

    # The truth: how many of the sandboxes that are running at some moment go on a node before it is full.
    unseen = [min(need, LIMIT) for need in draw(20_000)]
    running = iter(chance.choices(unseen, map(seconds, unseen), k=2000 * 250))
    nodes = [next(n for n, held in enumerate(accumulate(running)) if held > node.memory_bytes) for _ in range(2000)]
    most = sorted(nodes)[round(node.risk * len(nodes))]

    counts = [fit(table(draw(runs), seconds=seconds), node).sandboxes for runs in (50, 300, 1000) for _ in range(13)]
    large = sorted(counts[-13:])[6]
    print(f"{shape}: {most} fit; {sum(n <= most for n in counts)} of {len(counts)} kept; 1,000 runs give {large}")
    assert sum(count <= most for count in counts) >= 0.95 * len(counts)
    assert large >= (0.4 if large_runs_last else 0.6) * most  # or an answer of 1 would pass


def test_with_no_risk_the_limits_must_fit_and_the_rest_is_unused():
    safe, *_, bold = fit(table([GIB] * 300), Node(64, 64 * GIB)).packings
    assert (safe.risk_pct, safe.sandboxes, safe.unused_each_bytes) == (0, 8, 7 * GIB)
    assert 40 < bold.sandboxes < 64


def test_the_cores_can_run_out_first():
    found = fit(table([GIB] * 300, cores=0.5), Node(4, 64 * GIB))
    assert (found.sandboxes, found.by_cpu, found.packings[-1].limited_by) == (8, 8, "cpu")


def test_a_pod_takes_its_helpers_along():
    found = fit(table([GIB] * 300, limit=2 * GIB), Node(64, 12 * GIB, risk=0.001), [table([GIB] * 3)])
    assert (found.packings[0].sandboxes, found.mean_need_bytes) == (4, 2 * GIB)


@pytest.mark.parametrize("needs", [[GIB] * 19, [2 * LIMIT] * 50])
def test_no_number_without_measured_runs(needs):
    found = fit(table(needs), Node(64, 64 * GIB))
    assert (found.sandboxes, "takes 20 runs" in found.why_not) == (None, True)


def test_runs_with_no_limit_are_taken_to_get_the_suggested_one():
    assert fit(table([GIB] * 300, limit=None), Node(64, 64 * GIB)).limit_bytes == 1280 * MIB
