"""The OOM census: which runs ran out of memory, which programs died, and whether the tasks or the limit are to blame.

A kill by the host or at a shared limit is counted, but takes no part in the verdict on tasks and limits.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from sandbox_exporter.analysis.clustering import FEWEST_OOMS, TaskCount, Test, permutation_test
from sandbox_exporter.analysis.endings import ELSEWHERE, Oom
from sandbox_exporter.model import Cause, Process

Verdict = Literal["clustered", "spread", "elsewhere", "too_few"]

SIGNIFICANCE = 0.01
# In a large run even a slight lean is significant. This much means that half the rollouts, or fewer, bear the OOMs.
LEAST_CONCENTRATION = 2.0
_MOST_PROGRAMS = 20
_WHY = {
    "host_memory": "because the host ran out of memory",
    "shared_memory_limit": "when a limit shared with other sandboxes ran out",
    "memory_daemon": "from systemd-oomd, to relieve the host",
}


class Struck(Struct, frozen=True, gc=False):
    """A sandbox that had an OOM."""

    rollout: int  # the same for all sandboxes of one rollout
    task: str | None
    oom: Oom
    cause: Cause | None = None
    victims: tuple[Process, ...] = ()


class Victim(Struct, frozen=True, kw_only=True):
    """A program that the kernel killed."""

    name: str
    kills: int
    inferred: int  # of those, the ones that the kernel's log did not confirm
    memory_bytes: int | None  # the largest at its death


class Census(Struct, frozen=True, kw_only=True):
    count: int  # sandboxes, confirmed and suspected
    share_pct: float | None  # of all sandboxes
    verdict: Verdict
    explanation: str
    confirmed: int
    suspected: int
    causes: dict[str, int]  # where one is on record
    elsewhere: int  # those that their own limit did not cause
    in_helpers: int  # pods in which only a helper container had one
    unknown: int  # the other sandboxes whose kills cannot be known
    without_task: int
    tasks_seen: int
    test: Test | None
    tasks: tuple[TaskCount, ...]  # those with an OOM that may be their own doing, the worst first
    programs: tuple[Victim, ...]  # the most killed first


def take_census(
    struck: Sequence[Struck],
    rollouts: Mapping[str, int],
    *,
    runs: int,
    unknown: int = 0,
    in_helpers: Sequence[Struck] = (),
) -> Census:
    """`rollouts` counts those of each task, and `runs` all sandboxes."""
    own = [each for each in struck if each.cause not in ELSEWHERE]
    tasks, sizes = _tasks(own, rollouts), list(rollouts.values())
    without_task, everything = sum(each.task is None for each in own), [*struck, *in_helpers]
    causes = Counter(each.cause for each in everything if each.cause)
    elsewhere = sum(causes[cause] for cause in ELSEWHERE)
    test = permutation_test(tasks, sizes)

    verdict, said = _judge(tasks, sizes, test, without_task)
    sentences = [said] if own else [] if everything else ["No OOM was seen."]
    if without_task and verdict != "too_few":
        sentences.append(f"OOMs that have no task id, and so take no part: {without_task:,}.")
    if elsewhere:
        parts = ", and ".join(f"{causes[cause]:,} came {_WHY[cause]}" for cause in ELSEWHERE if causes[cause])
        said = f"Of the OOMs, {parts}. A higher limit for the sandbox would not have prevented that."
        if verdict == "too_few" and elsewhere > len(own):
            verdict, sentences = "elsewhere", []
        sentences.append(said)
    if in_helpers:
        sentences.append(f"Pods in which only a helper container had an OOM: {len(in_helpers):,}.")
    if unknown:
        sentences.append(
            f"Kills cannot be ruled out in {unknown:,} of {runs:,} runs, because nothing counted them to the end."
        )
    confirmed = sum(each.oom == "confirmed" for each in everything)
    return Census(
        count=len(everything),
        share_pct=round(100 * min(len(everything) / runs, 1), 4) if runs > unknown else None,
        verdict=verdict,
        explanation=" ".join(sentences),
        confirmed=confirmed,
        suspected=len(everything) - confirmed,
        causes=dict(causes.most_common()),
        elsewhere=elsewhere,
        in_helpers=len(in_helpers),
        unknown=unknown,
        without_task=without_task,
        tasks_seen=len(sizes),
        test=test,
        tasks=tuple(tasks),
        programs=_programs(everything),
    )


def _tasks(struck: Sequence[Struck], rollouts: Mapping[str, int]) -> list[TaskCount]:
    by_task: defaultdict[str, list[Struck]] = defaultdict(list)
    for each in struck:
        if each.task is not None:
            by_task[each.task].append(each)
    tasks = [
        TaskCount(
            task=task,
            count=len(found),
            confirmed=sum(each.oom == "confirmed" for each in found),
            suspected=sum(each.oom == "suspected" for each in found),
            rollouts=rollouts[task],
            rollouts_with_oom=len({each.rollout for each in found}),
        )
        for task, found in by_task.items()
    ]
    return sorted(tasks, key=lambda each: (-each.count, each.rollouts, each.task))


def _programs(struck: Sequence[Struck]) -> tuple[Victim, ...]:
    by_name: defaultdict[str, list[Process]] = defaultdict(list)
    for each in struck:
        for process in each.victims:
            by_name[process.name].append(process)
    programs = [
        Victim(
            name=name,
            kills=len(found),
            inferred=sum(not each.certain for each in found),
            memory_bytes=max((each.memory_bytes for each in found if each.memory_bytes), default=None),
        )
        for name, found in by_name.items()
    ]
    return tuple(sorted(programs, key=lambda each: (-each.kills, each.name))[:_MOST_PROGRAMS])


def _judge(tasks: list[TaskCount], sizes: list[int], test: Test | None, without_task: int) -> tuple[Verdict, str]:
    struck = sum(task.rollouts_with_oom for task in tasks)
    where = f"OOMs struck {len(tasks):,} of {len(sizes):,} tasks"
    spread = "The limit is too small: raise it."
    if struck < FEWEST_OOMS:
        if without_task:
            return "too_few", "Too few OOMs have a task id. Give one with `run --task`, or `labels.task` in the config."
        return "too_few", f"A verdict needs {FEWEST_OOMS} rollouts with an OOM."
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
