"""Why a sandbox ended. Every command asks this one function, and it looks at nothing but the evidence."""

from msgspec.structs import replace

from sandbox_exporter.analysis import kills
from sandbox_exporter.clock import to_iso
from sandbox_exporter.model import SIGKILL_EXIT_CODE, Cause, Reason, ReasonSource, Record
from sandbox_exporter.model.evidence import Evidence, Statement, Verdict

_UNKNOWN_EXIT_CODE = 128  # what a runtime says when the process that would have told it has died too
_OOM_NOTICE_SECONDS = 10  # an engine cleans up between its notices of a fatal kill and of the end
_LACK: dict[Cause | None, str] = {
    None: "The kernel killed it for lack of memory.",
    "memory_limit": "The kernel killed it at its memory limit.",
    "shared_memory_limit": "The kernel killed it when a memory limit that it shares with others ran out.",
    "host_memory": "The kernel killed it because the host ran out of memory.",
    "memory_daemon": "systemd-oomd killed it to relieve the host's memory.",
}
EXPORTER_WAS_DOWN = "It ended while the exporter was down."
_SUSPECTED = "It was removed at the same time as others, and one of them had an OOM kill."


def judge(evidence: Evidence) -> Verdict:
    said = evidence.statement or Statement(source="cgroup")
    code, seen = said.exit_code, evidence.kills
    sigkill = code == SIGKILL_EXIT_CODE
    stops = [stop for stop in said.stops if stop.explains(evidence.ended_at, code)]
    forced = any(stop.forced for stop in stops)
    died_abruptly = sigkill or (said.isolated and bool(code))
    fatal = kills.fatal_kill(seen, evidence.ended, died_of_sigkill=died_abruptly)
    if said.start_error and seen:  # what outlived the kill was the runtime's own process
        fatal = seen[-1]

    def verdict(
        reason: Reason,
        message: str,
        cause: Cause | None = None,
        source: ReasonSource = said.source,
        *,
        by_kill: bool = False,
    ) -> Verdict:
        if reason != "Exited" and code is not None and said.source == "runtime":
            message += f" Exit code {code}."
        outlived = kills.total(seen)
        if by_kill or reason == "Lost":
            outlived = kills.outlived_total(seen[:-1] if fatal else seen)
        return Verdict(
            reason=reason,
            cause=cause,
            source=source,
            message=f"{message} {said.note}".strip(),
            exit_code=code if reason == "Exited" else None,
            outlived_kills=outlived,
            is_certain=by_kill and code is not None,
        )

    def killed(cause: Cause | None) -> Verdict:
        source = said.source if said.oom or said.source == "supervisor" else "cgroup"
        return verdict("OOMKilled", _LACK[cause], cause, source, by_kill=True)

    if said.start_error and (fatal or said.oom):
        cause = (fatal and fatal.cause) or "memory_limit"
        return verdict("Failed", f"It could not start. {_LACK[cause]}", cause, by_kill=True)
    if said.start_error:
        return verdict("Failed", said.start_error)
    if said.lost:
        return verdict("Lost", said.lost)
    code_fits_a_kill = died_abruptly or code in (None, _UNKNOWN_EXIT_CODE)
    if fatal and (fatal.whole_sandbox or (code_fits_a_kill and not forced)):
        return killed(fatal.cause)
    if evidence.daemon_kill and code_fits_a_kill and not forced:
        return killed("memory_daemon")
    flagged = not seen and _flag_is_of_its_end(said, is_stopped=bool(stops))
    if sigkill and not forced and (flagged or (evidence.suspected and (said.oom or not stops))):
        return killed(None)
    if stops:
        return verdict("Timeout" if stops[-1].cause == "deadline" else "Terminated", stops[-1].message, stops[-1].cause)
    if code is not None:
        return verdict("Exited", said.exit_message or f"It exited with code {code}.")
    if evidence.suspected or evidence.unseen:
        return verdict("Lost", evidence.unseen or _SUSPECTED, source="cgroup")
    message = "Its last process exited." if evidence.exact else "Its cgroup was removed before the last reading."
    return verdict("Exited", message, source="cgroup")


def with_verdict(record: Record, verdict: Verdict, ended_at: float) -> Record:
    return replace(
        record,
        phase="terminated",
        reason=verdict.reason,
        cause=verdict.cause,
        reason_source=verdict.source,
        exit_code=verdict.exit_code,
        message=verdict.message,
        ended_at=to_iso(ended_at),
    )


def as_running(record: Record) -> Record:
    unended = dict.fromkeys(("reason", "cause", "reason_source", "exit_code", "message", "ended_at"))
    return replace(record, phase="running", **unended)


def _flag_is_of_its_end(said: Statement, *, is_stopped: bool) -> bool:
    """A runtime's OOM flag stays set after a kill that was outlived."""
    if said.oom_at and said.ended_at:
        return said.ended_at - said.oom_at <= _OOM_NOTICE_SECONDS
    return said.oom and not is_stopped
