"""Whether OOMs come back to the same tasks more often than chance would have it.

This is a permutation test. If the limit is to blame, an OOM is as likely to fall on one rollout as on
any other. So the OOMs are dealt out again at random over the same rollouts, and each deal is scored by how often two
of them share a task. A task with more rollouts draws more OOMs in the deals too, and so is not blamed for its size.
"""

import random
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct

from sandbox_exporter.analysis.statistics import chance_of_at_least

FEWEST_OOMS = 5
TEST = "permutation test on pairs of OOM rollouts that share a task"
_MOST_DEALT = 2000
_BAD_TASK_SIGNIFICANCE = 0.001  # strict, or setting unlucky tasks apart would flatter the rest


class TaskCount(Struct, frozen=True, kw_only=True):
    task: str
    count: int  # sandboxes, confirmed and suspected
    confirmed: int
    suspected: int
    rollouts: int
    rollouts_with_oom: int


class Test(Struct, frozen=True, kw_only=True):
    name: str
    p_value: float
    concentration: float  # pairs that share a task, over the number that chance would give


def bad_tasks(tasks: Sequence[TaskCount], rollouts: int) -> list[TaskCount]:
    """Those with more OOMs than the rate among the others explains. `rollouts` counts those of all tasks."""
    bad: list[TaskCount] = []
    while rollouts:
        rate = sum(task.rollouts_with_oom for task in tasks) / rollouts
        found = {
            task
            for task in tasks
            if task.rollouts_with_oom > 1
            and chance_of_at_least(task.rollouts_with_oom, task.rollouts, rate) <= _BAD_TASK_SIGNIFICANCE
        }
        if not found:
            break
        bad += [task for task in tasks if task in found]
        tasks, rollouts = [task for task in tasks if task not in found], rollouts - sum(task.rollouts for task in found)
    return bad


def permutation_test(tasks: list[TaskCount], sizes: list[int]) -> Test | None:
    """A task that ran once cannot show a repeat, so it takes no part."""
    sizes = sorted(size for size in sizes if size > 1)
    tasks = [task for task in tasks if task.rollouts > 1]
    ooms = [index for index, task in enumerate(tasks) for _ in range(task.rollouts_with_oom)]
    if len(sizes) < 2 or len(ooms) < FEWEST_OOMS:
        return None
    struck_sizes = [task.rollouts for task in tasks]
    rollouts = array("I", (index for index, size in enumerate(sizes) for _ in range(size)))
    expected = len(ooms) * (len(ooms) - 1) / (len(rollouts) - 1)
    concentration = _shared_pairs(ooms, struck_sizes) / expected

    # The same input must give the same verdict. A random part of a random deal is a random deal, so thinning is exact.
    chance = random.Random(0)
    dealt = min(len(ooms), _MOST_DEALT)
    seen = _shared_pairs(chance.sample(ooms, dealt), struck_sizes) - 1e-9
    most_deals = 999 if dealt <= 200 else 199
    as_high = deals = 0
    while deals < most_deals and as_high < 20:  # past that, the p-value cannot come near significance
        deals += 1
        as_high += _shared_pairs(chance.sample(rollouts, dealt), sizes) >= seen
    return Test(name=TEST, p_value=round((as_high + 1) / (deals + 1), 4), concentration=round(concentration, 2))


def _shared_pairs(tasks: Iterable[int], sizes: Sequence[int]) -> float:
    """Each task's pairs are scaled by its size, or the one task with the most rollouts would decide the score."""
    return sum(count * (count - 1) / (sizes[task] - 1) for task, count in Counter(tasks).items() if count > 1)
