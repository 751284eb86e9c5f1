"""Joins rollouts with our records of their sandboxes."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from sandbox_exporter.analysis.endings import DISRUPTIONS, ending_of, oom_in
from sandbox_exporter.analysis.excerpt import Excerpt
from sandbox_exporter.report.matches import Matches
from sandbox_exporter.report.result import Counts
from sandbox_exporter.report.rollouts import Observation, Rollout
from sandbox_exporter.report.run_set import RunSet
from sandbox_exporter.report.totals import Seen

Indexes = set[tuple[int | None, int | None]]  # of tasks and of their rollouts
Owned = tuple[str, str]  # a workload and its owner


class _Trial(NamedTuple):
    task: str | None
    agent: str
    sandboxes: tuple[Observation, ...]


class Joining:
    def __init__(self, counts: Counts) -> None:
        self.matches = Matches()
        self.users: Counter[str] = Counter()  # how many rollouts name each sandbox
        self._counts = counts
        self._trials: list[_Trial] = []
        self._without_result: Counter[str] = Counter()  # rollouts, by agent

    def add_rollouts(self, rollouts: Iterable[Rollout]) -> Indexes:
        indexes = set()
        for rollout in rollouts:
            indexes.add((rollout.task_index, rollout.rollout_index))
            if sandboxes := rollout.sandboxes:
                task = rollout.task
                self._trials.append(_Trial(task and sys.intern(task), sys.intern(rollout.agent), sandboxes))
                self.users.update(sandbox.id for sandbox in sandboxes if sandbox.id)
            elif rollout.failure_class:
                self.add_without_result(rollout)
            else:
                self._counts.rollouts_without_sandbox += 1
        return indexes

    def add_without_result(self, rollout: Rollout) -> None:
        self._without_result[rollout.agent] += 1
        self._counts.rollouts_without_result += 1

    def offer(self, record: Excerpt) -> bool:
        """Keeps the record if a rollout names it, by any name that a harness may use. A pod's name means no helper."""
        source, container_id = record.source, record.source.container_id or ""
        named = self.users.keys() & (() if source.helper else (record.id, source.pod, container_id, container_id[:12]))
        for sandbox_id in named:
            self.matches.add(sandbox_id or "", record)
        return bool(named)

    def look_up(self, with_id: Callable[[str], Iterable[Excerpt]]) -> None:
        for name in self.users:
            for record in with_id(name):
                if not record.source.helper:
                    self.matches.add(name, record)

    def rollouts(self, counted: RunSet) -> Iterator[list[Seen]]:
        workloads = self._usual_workloads()
        for task, agent, sandboxes in self._trials:
            yield [self._settled(each, task, workloads[agent, each.role], counted) for each in sandboxes]

    def vanished(self) -> Iterator[tuple[Owned, int]]:
        """The rollouts with no result, under each workload that they may have been of."""
        workloads = self._usual_workloads() if self._without_result else {}
        agents = {agent for agent, _ in workloads}
        for agent, count in self._without_result.items():
            theirs = {key for (its_agent, _), key in workloads.items() if its_agent == agent or agent not in agents}
            yield from ((key, count) for key in theirs)

    def _usual_workloads(self) -> dict[tuple[str, str | None], Owned]:
        """A sandbox with no record goes with its peers that have one, or their limit would ignore its death."""
        votes: defaultdict[tuple[str, str | None], Counter[Owned]] = defaultdict(Counter)
        for task, agent, sandboxes in self._trials:
            for sandbox in sandboxes:
                record = self.matches.record_of(sandbox.id, task)
                votes[agent, sandbox.role].update([(record.workload, record.owner)] if record else [])
        return {
            key: names.most_common(1)[0][0] if names else ("/".join(filter(None, key)), "default")
            for key, names in votes.items()
        }

    def _settled(self, sandbox: Observation, task: str | None, workload: Owned, counted: RunSet) -> Seen:
        claimed, record = sandbox.oom, self.matches.record_of(sandbox.id, task)
        ending = {"confirmed": "oom", "suspected": "suspected_oom"}.get(claimed, sandbox.ending)
        if record is None or sandbox.id is None:
            self._counts.ambiguous_ids += self.matches.count(sandbox.id) > 0
            return Seen(sandbox.excerpt(*workload, task), claimed, ending)
        # A kill in a sandbox that served many rollouts belongs only to those that noticed something.
        oom, shared = claimed, self.users[sandbox.id] > self.matches.count(sandbox.id)
        if claimed == "suspected" or (claimed == "no" and not shared and oom_in(record) == "confirmed"):
            oom = oom_in(record, suspected=True)
        self._counts.joined += 1
        self._counts.suspicions_confirmed += claimed == "suspected" and oom == "confirmed"
        self._counts.suspicions_cleared += claimed == "suspected" and oom == "no"
        if oom != claimed or (record.cause in DISRUPTIONS and not shared and ending != "completed"):
            ending = ending_of(record, oom)
        if counted.add(record) or oom != "no":  # one measurement must not pass for many
            return Seen(replace(record, task=task), oom, ending)
        own = sandbox.excerpt(record.workload, record.owner, task)
        own = replace(own, node=record.node, labels=record.labels, usage=replace(own.usage, oom_kills=0))
        return Seen(own, oom, ending)
