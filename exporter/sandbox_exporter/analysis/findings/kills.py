"""Findings about OOM kills. What to do depends on whose memory ran out."""

from msgspec.structs import replace

from sandbox_exporter.analysis.findings.memory import CEILING_ACTION
from sandbox_exporter.analysis.findings.observed import Observed, largest_holder, remedy_for_holder, shrink
from sandbox_exporter.config import Thresholds
from sandbox_exporter.model import Cause, Finding, Kill, Process, finite
from sandbox_exporter.model.evidence import KillSeen
from sandbox_exporter.units import format_size

_WHY: dict[Cause | None, str] = {
    None: "for lack of memory",
    "memory_limit": "for lack of memory",
    "shared_memory_limit": "when a memory limit that it shares with others ran out",
    "host_memory": "because the host ran out of memory",
    "memory_daemon": "by systemd-oomd, to relieve the host's memory",
}
_NEIGHBOURS = " Its largest neighbours were "
_FOR_THE_HOST = "Limit the largest sandboxes, or run fewer on this host. A higher limit for this one will not help."
_NOT_ITS_OWN_LIMIT: dict[Cause | None, str] = {
    "shared_memory_limit": "Run fewer sandboxes under the shared limit, or raise that. Its own was not reached.",
    "host_memory": _FOR_THE_HOST,
    "memory_daemon": _FOR_THE_HOST,
}


def sandbox_killed(seen: Observed, _: Thresholds) -> Finding | None:
    verdict = seen.verdict
    if verdict is None or not (verdict.reason == "OOMKilled" or (verdict.reason == "Failed" and verdict.cause)):
        return None
    kill = seen.kills[-1] if seen.kills and not seen.kills[-1].outlived else None
    return Finding(
        id="oom_sandbox_killed",
        severity="critical",
        title="Killed by the host"
        if verdict.cause in ("host_memory", "memory_daemon")
        else "Killed for lack of memory",
        evidence=f"The sandbox was killed {_WHY[verdict.cause]}.{_numbers(seen, kill)}",
        action=_NOT_ITS_OWN_LIMIT.get(verdict.cause)
        or _own_remedy(seen, kill)
        or f"{CEILING_ACTION} Give commands a timeout, so that the caller fails fast.",
    )


def child_killed(seen: Observed, _: Thresholds) -> Finding | None:
    if not (count := seen.outlived_kills):
        return None
    outlived = [kill for kill in seen.kills if kill.outlived]
    causes = {kill.cause for kill in outlived}
    cause = causes.pop() if len(causes) == 1 else None
    return Finding(
        id="oom_child_killed",
        severity="warning",
        title="A process was killed",
        evidence=f"{count} {'process was' if count == 1 else 'processes were'} killed {_WHY[cause]}, "
        f"and the sandbox lived on.{_numbers(seen, outlived[-1] if outlived else None)}",
        action="That command's output is probably cut short. "
        + (
            _NOT_ITS_OWN_LIMIT.get(cause)
            or _own_remedy(seen, outlived[-1] if outlived else None)
            or "It is safe to retry with a smaller step."
        ),
    )


def without_neighbours(finding: Finding) -> Finding:
    return replace(finding, evidence=finding.evidence.partition(_NEIGHBOURS)[0])


def victim_phrase(process: Process) -> str:
    size = (
        f" at {format_size(process.memory_bytes)}{'' if process.certain else ' or more'}"
        if process.memory_bytes
        else ""
    )
    return f"`{process.name}` was {'' if process.certain else 'probably the process '}killed{size}"


def _numbers(seen: Observed, kill: Kill | None) -> str:
    limit, text = finite(seen.sample.memory_limit), ""
    if kill and kill.process:
        text = f" {victim_phrase(kill.process)}."
    if seen.memory_peak is not None:
        text += f" Memory peaked at {format_size(seen.memory_peak)}"
        text += f" under a limit of {format_size(limit)}." if limit else "."
    if kill and kill.cause not in _NOT_ITS_OWN_LIMIT:
        holder = largest_holder(seen)
        text += "" if kill.process and holder.startswith(f" `{kill.process.name}` held") else holder
    if kill and not kill.process and seen.last_kill:
        text += _why_unnamed(seen.last_kill)
    if kill and kill.neighbours:
        sizes = (f"{each.id} ({format_size(each.memory_bytes)})" for each in kill.neighbours)
        text += f"{_NEIGHBOURS}{', '.join(sizes)}."
    return text


def _why_unnamed(kill: KillSeen) -> str:
    if kill.hidden == "isolated":
        return " It has a kernel of its own, as under gVisor or Kata, so the host cannot see which process grew."
    if kill.hidden:
        return " Its processes cannot be seen; to name them, run the exporter in the host's PID namespace."
    return " The process was not seen in time; to name it, let the exporter read the kernel log." * kill.is_unlogged


def _own_remedy(seen: Observed, kill: Kill | None) -> str | None:
    return remedy_for_holder(seen) or (shrink(kill.process.name) if kill and kill.process else None)
