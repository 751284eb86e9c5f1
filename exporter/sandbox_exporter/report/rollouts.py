"""NeMo Gym rollout files. Only these keys are decoded; the transcripts around them are skipped.

{"_ng_task_index": 7, "instance_id": "org__repo-1", "agent_ref": {"name": "swe"},
 "ng_agent_observations": {"records": [{"kind": "sandbox", "role": "agent", "sandbox_id": "a1", "exit_code": 137}]}}
"""

import json
import os
import re
from collections.abc import Callable
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from sandbox_exporter.analysis.endings import Oom
from sandbox_exporter.analysis.excerpt import Excerpt, UsageExcerpt
from sandbox_exporter.model import SIGKILL_EXIT_CODE
from sandbox_exporter.units import MIB

Amount = Annotated[float, Meta(ge=0, le=1e12)]
_MAY_BE_SIGKILL = (SIGKILL_EXIT_CODE, -9, -1)  # execd gives -1 for any signal
KEYS = ("ng_agent_observations", "ng_trajectory", "_ng_task_index", "task_id", "problem_id", "instance_id")


class Observation(Struct, frozen=True, gc=False):
    kind: str | None = None
    role: str | None = None
    sandbox_id: str | int | None = None
    outcome: str | None = None
    exit_code: int | None = None
    error_type: str | None = None
    wall_time_s: Amount | None = None
    cpu_time_s: Amount | None = None
    peak_memory_mib: Amount | None = None
    resource_usage_source: Any = None

    @property
    def id(self) -> str | None:
        return None if self.sandbox_id in (None, "") else str(self.sandbox_id)

    @property
    def ending(self) -> str:
        outcome = (self.outcome or "unknown").strip().lower()
        return "timeout" if outcome != "oom" and "timeout" in (self.error_type or "").lower() else outcome

    @property
    def oom(self) -> Oom:
        """A SIGKILL, or a sandbox that stopped answering, may be an OOM. It may as well be a lost node."""
        if self.ending == "oom":
            return "confirmed"
        if self.ending in ("timeout", "cancelled"):
            return "no"
        unreachable = "sandboxbackendunreachable" in (self.error_type or "").lower()
        return "suspected" if unreachable or self.exit_code in _MAY_BE_SIGKILL else "no"

    def excerpt(self, workload: str, owner: str, task: str | None) -> Excerpt:
        peak = None if self.peak_memory_mib is None else round(self.peak_memory_mib * MIB)
        sampled = bool(re.search("lower.bound|sampl|poll", str(self.resource_usage_source), re.IGNORECASE))
        usage = UsageExcerpt(cpu_seconds=self.cpu_time_s, memory_peak_bytes=peak, memory_peak_sampled=sampled)
        return Excerpt(
            id="", owner=owner, workload=workload, task=task, phase="terminated", usage=usage, seconds=self.wall_time_s
        )


class _Observations(Struct, gc=False):
    source: str | None = None
    records: tuple[Observation, ...] | None = None


class _Trajectory(Struct, gc=False):
    task_id: Any = None


class _Agent(Struct, gc=False):
    name: str | None = None


class Rollout(Struct, gc=False):
    ng_agent_observations: _Observations | None = None
    ng_trajectory: _Trajectory | None = None
    agent_ref: _Agent | str | None = None
    task_id: Any = None
    problem_id: Any = None
    instance_id: Any = None
    task_index: int | None = field(default=None, name="_ng_task_index")
    rollout_index: int | None = field(default=None, name="_ng_rollout_index")
    failure_class: Any = field(default=None, name="_ng_failure_class")

    @property
    def task(self) -> str | None:
        traced = self.ng_trajectory.task_id if self.ng_trajectory else None
        names = (traced, self.task_id, self.problem_id, self.instance_id, self.task_index)
        return next((str(name) for name in names if name not in (None, "")), None)

    @property
    def agent(self) -> str:
        named = self.agent_ref.name if isinstance(self.agent_ref, _Agent) else self.agent_ref
        return named or (self.ng_agent_observations.source if self.ng_agent_observations else None) or "rollouts"

    @property
    def sandboxes(self) -> tuple[Observation, ...]:
        """An agent and its verifier may share a sandbox. It counts once, by its worst report."""
        records = self.ng_agent_observations.records if self.ng_agent_observations else None
        found = [each for each in records or () if each.kind == "sandbox"]
        if len(found) > 1:
            found.sort(key=lambda each: ("no", "suspected", "confirmed").index(each.oom))
            return tuple({each.id or index: each for index, each in enumerate(found)}.values())
        return tuple(found)


def failures_twin(path: str) -> str:
    """Where NeMo Gym puts the rollouts that failed, gzipped if `path` is."""
    plain = path.removesuffix(".gz")
    return f"{os.path.splitext(plain)[0]}_failures.jsonl{path[len(plain) :]}"


def existing_twin(path: str) -> str | None:
    twin = failures_twin(path)
    plain = twin.removesuffix(".gz")
    return next(filter(os.path.isfile, (twin, plain, f"{plain}.gz")), None)


def existing_plan(path: str) -> str | None:
    """The file in which NeMo Gym lists every rollout that it means to run. It writes no result for a killed one."""
    plan = f"{os.path.splitext(path.removesuffix('.gz'))[0]}_materialized_inputs.jsonl"
    return next(filter(os.path.isfile, (plan, f"{plan}.gz")), None)


def filled(line: memoryview, record_of: Callable[[str], Excerpt | None]) -> bytes | None:
    """A good rollout line, with the usage that it lacked; None if it gains nothing. The harness's own values stay."""
    row = json.loads(str(line, "utf-8-sig"))
    changed = False
    for observation in row["ng_agent_observations"]["records"]:
        if observation.get("kind") != "sandbox" or not (record := record_of(str(observation.get("sandbox_id")))):
            continue
        peak = record.usage.memory_peak_bytes
        ours = {"cpu_time_s": record.usage.cpu_seconds, "peak_memory_mib": None if peak is None else peak / MIB}
        if lacking := {key: value for key, value in ours.items() if value is not None and observation.get(key) is None}:
            sources = filter(None, (observation.get("resource_usage_source"), _source(record)))
            observation.update(lacking, resource_usage_source="+".join(map(str, sources)))
            changed = True
    return json.dumps(row, separators=(",", ":")).encode() + b"\n" if changed else None


def _source(record: Excerpt) -> str:
    usage = record.usage
    whole = (
        usage.exact and not (usage.memory_peak_sampled or usage.memory_swap_peak_bytes) and record.phase == "terminated"
    )
    return ":".join(filter(None, ("sandbox-exporter", usage.source, None if whole else "lower-bound")))
