"""One line on a step, fit to append to a tool's output for an agent."""

from sandbox_exporter.analysis.findings.kills import victim_phrase
from sandbox_exporter.model import Step
from sandbox_exporter.model.evidence import Verdict
from sandbox_exporter.units import format_duration, format_size

_NOT_ITS_LIMIT = {"host_memory": "the host ran out of memory", "shared_memory_limit": "a shared memory limit ran out"}


def summary(step: Step, seconds: float, limit: float | None, verdict: Verdict | None) -> str:
    """`verdict` is the sandbox's, where the step ended with it."""
    usage, sentences = step.usage, []
    if step.kills:
        kill = step.kills[0]
        why = (
            f"because {_NOT_ITS_LIMIT[kill.cause]}"
            if kill.cause in _NOT_ITS_LIMIT
            else f"under a limit of {format_size(limit)}"
            if limit
            else ""
        )
        what = victim_phrase(kill.process) if kill.process else "A process was killed for lack of memory"
        sentences.append(f"{what}, {why}." if why else f"{what}.")
        if len(step.kills) > 1:
            sentences.append(f"There were {usage.oom_kills} kills in all.")
    else:
        used = [] if usage.cpu_seconds is None else [f"{format_duration(usage.cpu_seconds)} of CPU time"]
        if usage.memory_peak_bytes is not None:
            peak = f"{'at least ' * usage.memory_peak_sampled}{format_size(usage.memory_peak_bytes)}"
            used.append(f"{peak} of memory" + (f", under a limit of {format_size(limit)}" if limit else ""))
        sentences.append(f"It took {format_duration(seconds)}" + (f" and used {' and '.join(used)}." if used else "."))
        sentences += [finding.evidence for finding in step.findings[:1] if finding.severity != "info" and not verdict]
    if verdict:
        sentences.append(
            "The sandbox died with it."
            if step.kills and verdict.reason == "OOMKilled"
            else f"The sandbox ended. {verdict.message}"
        )
    return " ".join(sentences)
