"""Makes the records, steps and findings that describe a sandbox. Nothing here changes it."""

from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sandbox_exporter.analysis import kills
from sandbox_exporter.analysis.findings import findings
from sandbox_exporter.analysis.findings.observed import Observed
from sandbox_exporter.analysis.span import Span, between
from sandbox_exporter.analysis.step_summary import summary
from sandbox_exporter.clock import to_iso
from sandbox_exporter.fleet.life import Life
from sandbox_exporter.fleet.programs import Programs
from sandbox_exporter.fleet.steps import NO_STEPS, OpenStep
from sandbox_exporter.model import Finding, Identity, Kill, Record, Step, finite
from sandbox_exporter.model.evidence import Verdict

if TYPE_CHECKING:
    from sandbox_exporter.fleet.sandbox import Sandbox


def kill_records(sandbox: "Sandbox", after: int = 0) -> tuple[Kill, ...]:
    """Of the kills beyond that many."""
    return tuple(
        Kill(
            at=to_iso(sandbox.unix_time(min(each.at, sandbox.emptied or each.at))),
            cause=each.cause,
            step=sandbox.kill_steps.get(each.total - each.count) if sandbox.kill_steps else None,
            process=each.process,
            count=min(each.count, each.total - after),
            outlived=each.outlived,
            neighbours=each.neighbours,
        )
        for each in sandbox.kills
        if each.total > after
    )


def _observed(
    sandbox: "Sandbox",
    life: Life,
    span: Span,
    programs: Programs | None,
    killed: tuple[Kill, ...],
    verdict: Verdict | None,
) -> Observed:
    """Over the whole of the sandbox's life, or of a step's."""
    now = _last_moment(sandbox, life)
    return Observed(
        life.known,
        span,
        life.memory_peak,
        life.unreclaimable_peak,
        life.swap_peak,
        killed,
        kills.outlived_total(sandbox.kills),
        verdict,
        sandbox.kills[-1] if killed else None,
        programs.kept if programs else (),
        programs.latest if programs else None,
        now - max(sandbox.life.active_at, life.started),
    )


def recent_findings(sandbox: "Sandbox", killed: tuple[Kill, ...]) -> tuple[Finding, ...]:
    life, recent, thresholds = sandbox.life, sandbox.recent, sandbox.config.thresholds
    if recent is None:
        return findings(_observed(sandbox, life, life.span(), sandbox.programs, killed, None), thresholds)
    sample, swap = recent.as_of_now(life.known), life.swap_peak
    since = sample.at - thresholds.findings_window
    if since >= recent.since or sandbox.is_baseline or sandbox.is_resumed:
        earlier = recent.history.at(since)
        span, swap = between(earlier, sample), max(earlier.memory_swap or 0, sample.memory_swap or 0)
    else:
        span = life.span()
    growth = recent.growth.bytes_per_second if recent.growth and sandbox.emptied is None else None
    seen = _observed(sandbox, life, span, sandbox.programs, killed, None)
    seen = replace(
        seen,
        sample=sample,
        unreclaimable_peak=sample.memory_unreclaimable,
        swap_peak=swap,
        growth=growth,
        is_live=True,
    )
    return findings(seen, thresholds)


def step_record(sandbox: "Sandbox", step: OpenStep, *, has_ended: bool = False, verdict: Verdict | None = None) -> Step:
    life, start, killed = step.life, step.start, kill_records(sandbox, step.start.kills_before)
    until = max(sandbox.emptied or life.known.at, life.started)
    count = sum(kill.count for kill in killed)
    usage = life.usage(span := life.span(), until=until, oom_kills=sandbox.oom_kills and count, exact=sandbox.exact)
    limit = finite(life.known.memory_limit)
    if limit and usage.memory_peak_sampled and any(kill.cause == "memory_limit" for kill in killed):
        usage = replace(usage, memory_peak_bytes=int(limit), memory_peak_sampled=False)
    if not verdict:  # the sandbox is still there at the end of the step
        killed = tuple(replace(kill, outlived=kill.outlived or has_ended) for kill in killed)
    seen = _observed(sandbox, life, span, step.programs, killed, verdict)
    seen = replace(
        seen,
        memory_peak=usage.memory_peak_bytes,
        outlived_kills=sum(kill.count for kill in killed if kill.outlived),
    )
    made = Step(
        index=start.index,
        name=start.name,
        started_at=to_iso(sandbox.unix_time(life.started)),
        ended_at=to_iso(sandbox.unix_time(until)) if has_ended else None,
        usage=usage,
        kills=killed,
        processes=step.programs.kept,
        findings=findings(seen, sandbox.config.thresholds),
    )
    return replace(made, summary=summary(made, until - life.started, limit, verdict)) if has_ended else made


def with_steps(sandbox: "Sandbox", reported: Record) -> Record:
    """Its supervisor knows nothing of them."""
    if sandbox.steps is NO_STEPS:
        return reported
    return replace(reported, steps=sandbox.steps.all(partial(step_record, sandbox)), kills=kill_records(sandbox))


def running_record(sandbox: "Sandbox", whole: Span, *, recent: bool = False, verdict: Verdict | None = None) -> Record:
    life, killed = sandbox.life, kill_records(sandbox)
    until = _last_moment(sandbox, life)
    identity = sandbox.identity or Identity(id="")
    found = (
        recent_findings(sandbox, killed)
        if recent
        else findings(_observed(sandbox, life, whole, sandbox.programs, killed, verdict), sandbox.config.thresholds)
    )
    return Record(
        id=identity.id,
        uid=sandbox.uid,
        revision=sandbox.revision,
        node=sandbox.node,
        owner=identity.owner,
        workload=identity.workload,
        task=identity.task,
        phase="running",
        started_at=to_iso(sandbox.started_at),
        source=identity.origin,
        labels=identity.labels,
        size=replace(life.size(), cpu_request=identity.cpu_request, memory_request_bytes=identity.memory_request_bytes),
        usage=life.usage(whole, until=until, oom_kills=sandbox.oom_kills, exact=sandbox.exact),
        kills=killed,
        processes=sandbox.programs.kept if sandbox.programs else (),
        steps=() if sandbox.steps is NO_STEPS else sandbox.steps.all(partial(step_record, sandbox)),
        findings=found,
    )


def _last_moment(sandbox: "Sandbox", life: Life) -> float:
    return sandbox.emptied or (sandbox.recent.as_of_now(life.known) if sandbox.recent else life.known).at
