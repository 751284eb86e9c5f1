"""A record in one sentence: why it ended, which process, in which step, and what to change.

The page, `top`, `check` and `sandboxes get` all show this sentence. A program's name stands between backticks.
"""

import re

from sandbox_exporter.model import Cause, Record
from sandbox_exporter.model.record import Kill, Step
from sandbox_exporter.units import format_size

# By cause: what happened, and what to change.
_ENDS: dict[Cause | None, tuple[str, str]] = {
    "stopped": ("It was stopped on request", ""),
    "deleted": ("It was deleted while it was running", ""),
    "evicted_memory": (
        "It was evicted because its node was short of memory",
        "request as much memory as it uses, or run fewer sandboxes on the node",
    ),
    "evicted_disk": ("It was evicted for lack of disk space", "write less to the disk, or give it more storage"),
    "evicted": ("It was evicted from its node", "run it again"),
    "preempted": ("It was preempted to make room for another pod", "run it again, or raise its priority"),
    "node_shutdown": ("It was stopped because its node shut down", "run it again"),
    "checkpointed": ("It was saved to a checkpoint and stopped", ""),
    "released": ("It was handed back to its pool of warm sandboxes", ""),
    "node_lost": ("Its node stopped reporting while it was running", "check the node and its exporter"),
}
_NOT_ITS_OWN_LIMIT: dict[Cause | None, str] = {
    "shared_memory_limit": "when a memory limit shared with other sandboxes ran out",
    "host_memory": "because the host ran out of memory",
    "memory_daemon": "to relieve the host's memory",
    None: "for lack of memory",
}
# Which sentence of a finding's action says what to change.
_REMEDY_AT = {"oom_sandbox_killed": 0, "oom_child_killed": 1, "timed_out": 0}


def story(record: Record) -> str:
    """A running sandbox that is about to be killed gets a second sentence, with the time that is left."""
    if record.reason == "OOMKilled" or (record.reason == "Failed" and record.cause):
        kill = fatal_kill(record)
        began = "It could not start, because" if record.reason == "Failed" else "It ended when"
        return _sentence(f"{began} {_killing(record, kill, record.cause, 'it')}", _remedy(record, "oom_sandbox_killed"))
    what, advice = _end(record)
    what += _in_step(_last_step(record))
    if near := next((each for each in record.findings if each.id == "oom_imminent" and not record.reason), None):
        return f"{what}, and will soon be out of memory. {near.evidence}"
    if kill := next((each for each in reversed(record.kills) if each.outlived), None):
        what += f", after {_killing(record, kill, kill.cause, 'one of its processes')}"
        advice = _remedy(record, "oom_child_killed")
    return _sentence(what, advice)


def fatal_kill(record: Record) -> Kill | None:
    """The kill that ended it, if it was seen."""
    ended_by_one = record.reason in ("OOMKilled", "Failed") and record.kills and not record.kills[-1].outlived
    return record.kills[-1] if ended_by_one else None


def _sentence(what: str, advice: str) -> str:
    return f"{what}; {advice}." if advice else f"{what}."


def _end(record: Record) -> tuple[str, str]:
    if record.cause in _ENDS:
        return _ENDS[record.cause]
    match record.reason:
        case None:
            return f"It is {record.phase}", ""
        case "Exited":
            return "It exited" + ("" if record.exit_code is None else f" with code {record.exit_code}"), ""
        case "Timeout":
            return "It ran out of time", _remedy(record, "timed_out")
        case "Failed":
            return "It could not start", ""
        case "Lost":
            return "It ended for a reason that nobody saw", ""
    return "It was stopped from outside", ""


def _last_step(record: Record) -> Step | None:
    """The one that is under way, or was at the end."""
    step = record.steps[-1] if record.steps else None
    is_open = step and (step.ended_at is None or (record.ended_at and step.ended_at >= record.ended_at))
    return step if is_open else None


def _in_step(step: Step | None) -> str:
    if step is None:
        return ""
    return f' in step {step.index} ("{step.name}")' if step.name else f" in step {step.index}"


def _killing(record: Record, kill: Kill | None, cause: Cause | None, unnamed: str) -> str:
    victim = unnamed
    if process := kill and kill.process:
        size = (
            f" ({format_size(process.memory_bytes)}{'' if process.certain else ' or more'})"
            if process.memory_bytes
            else ""
        )
        victim = f"`{process.name}`{size}" if process.certain else f"a process, probably `{process.name}`{size},"
    if cause in _NOT_ITS_OWN_LIMIT:
        why = _NOT_ITS_OWN_LIMIT[cause]
    else:
        limit = record.size.memory_bytes
        why = f"at the memory limit of {format_size(limit)}" if limit else "at its memory limit"
    killer = "systemd-oomd" if cause == "memory_daemon" else "the kernel"
    step = next((each for each in record.steps if each.index == kill.step), None) if kill else _last_step(record)
    return f"{killer} killed {victim} {why}{_in_step(step)}"


def _remedy(record: Record, finding_id: str) -> str:
    """Taken from the finding, which saw more than the record keeps, so that the two never disagree."""
    action = next((each.action for each in record.findings if each.id == finding_id), "")
    sentences = re.split(r"(?<=\.) (?=[A-Z])", action)
    remedy = sentences[min(_REMEDY_AT[finding_id], len(sentences) - 1)]
    return remedy[:1].lower() + remedy[1:].removesuffix(".")
