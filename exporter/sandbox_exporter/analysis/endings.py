"""How a past run ended, whether it ran out of memory, and whose memory that was."""

from typing import Literal

from sandbox_exporter.analysis.excerpt import Excerpt
from sandbox_exporter.model import SIGKILL_EXIT_CODE, Cause

Oom = Literal["no", "confirmed", "suspected"]

# Kills that the sandbox's own limit did not cause, and that a higher one would not have prevented.
ELSEWHERE: tuple[Cause, ...] = ("host_memory", "shared_memory_limit", "memory_daemon")
# The cluster stopped the sandbox before its work was done.
DISRUPTIONS: tuple[Cause, ...] = ("evicted_memory", "evicted_disk", "evicted", "preempted", "node_shutdown")
OOM_ENDINGS = ("oom", "oom_child", "suspected_oom")

# Our reasons, in the words of NeMo Gym's outcomes, so that one table counts both.
_ENDINGS = {None: "running", "Timeout": "timeout", "Terminated": "cancelled", "Failed": "sandbox_error", "Lost": "lost"}
_TEARDOWNS = ("stopped", "deleted")


def oom_in(record: Excerpt, suspected: bool = False) -> Oom:
    """What a record shows. A suspicion stands unless the record rules it out."""
    if record.usage.oom_kills or record.kills or _died_of_oom(record):
        return "confirmed"
    if kills_are_known(record) and record.reason:
        return "no"
    if record.reason in ("Timeout", "Terminated"):
        return "no"
    return "suspected" if suspected or record.exit_code == SIGKILL_EXIT_CODE or record.outcome == "oom" else "no"


def kills_are_known(record: Excerpt) -> bool:
    """Whether something counted its kills, up to its last reading, and that reading came in time."""
    usage = record.usage
    return usage.oom_kills is not None and usage.exact and record.reason != "Lost"


def oom_cause(record: Excerpt) -> Cause | None:
    """Of a run that had an OOM. One kill at its own limit, or of unknown cause, outweighs any from elsewhere."""
    causes: list[Cause | None] = [kill.cause for kill in record.kills]
    if _died_of_oom(record) and (record.cause or not causes):
        causes = [*(kill.cause for kill in record.kills if kill.outlived or kill.cause), record.cause]
    if "memory_limit" in causes:
        return "memory_limit"
    return causes[-1] if causes and None not in causes else None


def ending_of(record: Excerpt, oom: Oom) -> str:
    """The harness's own word takes the place of an exit or a teardown, but hides no kill, timeout or eviction."""
    if oom != "no":
        return "suspected_oom" if oom == "suspected" else "oom" if _died_of_oom(record) else "oom_child"
    reason, cause = record.reason, record.cause
    if (
        record.outcome
        and reason in ("Exited", "Terminated", None)
        and cause not in DISRUPTIONS
        and record.outcome not in OOM_ENDINGS
    ):
        return record.outcome
    if reason == "Exited":
        return "exited" if record.exit_code is None else "failed" if record.exit_code else "completed"
    if reason == "Terminated" and cause:
        return "stopped" if cause in _TEARDOWNS else cause
    return "unknown" if reason is None and record.phase == "terminated" else _ENDINGS[reason]


def _died_of_oom(record: Excerpt) -> bool:
    reason = record.reason
    return reason == "OOMKilled" or (reason == "Failed" and record.cause in ("memory_limit", *ELSEWHERE))
