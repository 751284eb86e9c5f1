"""The OOM census: which runs ran out of memory, and whether the tasks or the limit are to blame.

The verdict rests on a permutation test. If the limit is to blame, an OOM is as likely to fall on one rollout as on
any other. So the OOMs are dealt out again at random over the same rollouts, and each deal is scored by how often two
of them share a task. A task with more rollouts draws more OOMs in the deals too, and so is not blamed for its size.
"""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from sandbox_exporter.model import SIGKILL_EXIT_CODE, Record

Oom = Literal["no", "confirmed", "suspected"]
Verdict = Literal["clustered", "spread", "too_few"]

FEWEST_OOMS = 5
SIGNIFICANCE = 0.01
# In a large run even a slight lean is significant. This much means that half the rollouts, or fewer, bear the OOMs.
LEAST_CONCENTRATION = 2.0
TEST = "permutation test on pairs of OOM rollouts that share a task"
_MOST_DEALT = 2000


def oom_in(record: Record, suspected: bool = False) -> Oom:
    """What a record shows. A suspicion stands unless the record rules it out."""
    if record.reason == "OOMKilled" or record.usage.oom_kills:
        return "confirmed"
    watched_to_the_end = record.usage.oom_kills == 0 and record.usage.exact and record.reason not in (None, "Lost")
    if watched_to_the_end or record.reason in ("Timeout", "Terminated"):
        return "no"
    return "suspected" if suspected or record.exit_code == SIGKILL_EXIT_CODE else "no"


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


class Census(Struct, frozen=True, kw_only=True):
    count: int  # sandboxes, confirmed and suspected
    verdict: Verdict
    explanation: str
    confirmed: int
    suspected: int
    without_task: int
    tasks_seen: int
    test: Test | None
    tasks: tuple[TaskCount, ...]  # those with an OOM, the worst first


class Tally:
    def __init__(self) -> None:
        self._rollouts: dict[str | None, int] = {}
        self._struck: Counter[str | None] = Counter()
        self._ooms: Counter[tuple[str | None, Oom]] = Counter()

    def add(self, task: str | None, ooms: Sequence[Oom]) -> None:
        """One rollout, with its sandboxes. They run the same code, so the test counts them as one trial."""
        self._rollouts[task] = self._rollouts.get(task, 0) + 1
        if "confirmed" in ooms or "suspected" in ooms:
            self._struck[task] += 1
            self._ooms.update((task, oom) for oom in ooms if oom != "no")

    def census(self) -> Census:
        tasks = [self._count(task) for task in self._struck if task is not None]
        tasks.sort(key=lambda each: (-each.count, each.rollouts, each.task))
        sizes = [rollouts for task, rollouts in self._rollouts.items() if task is not None]
        count, without_task = self._ooms.total(), self._count(None).count
        confirmed = sum(number for (_, oom), number in self._ooms.items() if oom == "confirmed")
        test = _permutation_test(tasks, sizes)
        verdict, explanation = _judge(tasks, sizes, test, without_task)
        if without_task and verdict != "too_few":
            explanation += f" OOMs that have no task id, and so take no part: {without_task:,}."
        return Census(
            count=count,
            verdict=verdict,
            explanation=explanation,
            confirmed=confirmed,
            suspected=count - confirmed,
            without_task=without_task,
            tasks_seen=len(sizes),
            test=test,
            tasks=tuple(tasks),
        )

    def _count(self, task: str | None) -> TaskCount:
        confirmed, suspected = self._ooms[task, "confirmed"], self._ooms[task, "suspected"]
        return TaskCount(
            task=task or "",
            count=confirmed + suspected,
            confirmed=confirmed,
            suspected=suspected,
            rollouts=self._rollouts.get(task, 0),
            rollouts_with_oom=self._struck[task],
        )


def _judge(tasks: list[TaskCount], sizes: list[int], test: Test | None, without_task: int) -> tuple[Verdict, str]:
    struck = sum(task.rollouts_with_oom for task in tasks)
    where = f"OOMs struck {len(tasks):,} of {len(sizes):,} tasks"
    spread = "The limit is too small: raise it."
    if struck < FEWEST_OOMS:
        if without_task:
            return "too_few", "Too few OOMs have a task id. Give one with `run --task`, or `labels.task` in the config."
        return "too_few", f"A verdict needs {FEWEST_OOMS} rollouts with an OOM." if struck else "No OOM was seen."
    if test is None:
        if len(tasks) >= FEWEST_OOMS and len(tasks) * LEAST_CONCENTRATION > len(sizes):
            return "spread", f"{where}, which is most of them. {spread}"
        return "too_few", f"{where}. To tell a task's fault from chance, run several tasks, each more than once."
    if test.concentration >= LEAST_CONCENTRATION and test.p_value <= SIGNIFICANCE:
        return "clustered", (
            f"{where}, and came back to the same ones {test.concentration:.1f} times as often as chance would. "
            "Look for fan-out or runaway code in those tasks before you raise the limit."
        )
    if len(tasks) >= FEWEST_OOMS or (test.concentration < LEAST_CONCENTRATION and struck >= 2 * FEWEST_OOMS):
        return "spread", f"{where}, and no small group of tasks accounts for them. {spread}"
    return "too_few", f"{where}, which fits either cause. Run more rollouts."


def _permutation_test(tasks: list[TaskCount], sizes: list[int]) -> Test | None:
    """A task that ran once cannot show a repeat, so it takes no part."""
    sizes = sorted(size for size in sizes if size > 1)
    tasks = [task for task in tasks if task.rollouts > 1]
    ooms = [index for index, task in enumerate(tasks) for _ in range(task.rollouts_with_oom)]
    if len(sizes) < 2 or len(ooms) < FEWEST_OOMS:
        return None
    struck_sizes = [task.rollouts for task in tasks]
    rollouts = [index for index, size in enumerate(sizes) for _ in range(size)]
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
