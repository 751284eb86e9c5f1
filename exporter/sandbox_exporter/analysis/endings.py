"""Why a sandbox ended: what its cgroup shows, and how that is squared with the runtime's word."""

from msgspec.structs import replace

from sandbox_exporter.analysis.life import Life
from sandbox_exporter.model import SIGKILL_EXIT_CODE, Ending

SUSPECTED = Ending(
    reason="Lost",
    source="cgroup",
    message="It was removed at the same time as others, and one of them had an OOM kill.",
)


def judge_by_cgroup(life: Life, *, exact: bool = True) -> Ending:
    if life.group_killed:
        return Ending(reason="OOMKilled", source="cgroup", message="The kernel killed it for lack of memory.")
    if life.undecided_kills:
        return Ending(reason="OOMKilled", source="cgroup", message="It ended on a kill for lack of memory.")
    message = "Its last process exited." if exact else "Its cgroup was removed before the last reading."
    return Ending(reason="Exited", source="cgroup", message=message)


def lost(message: str) -> Ending:
    return Ending(reason="Lost", source="cgroup", message=message)


def reconcile(cgroup: Ending, runtime: Ending | None) -> Ending:
    """The runtime's word wins. But runtimes miss OOM events, and then report a SIGKILL with no cause."""
    if runtime is None:
        return cgroup
    unexplained = runtime.reason != "OOMKilled" and runtime.exit_code == SIGKILL_EXIT_CODE
    if unexplained and (cgroup.reason == "OOMKilled" or (cgroup == SUSPECTED and runtime.reason == "Exited")):
        return replace(cgroup, reason="OOMKilled", message=f"{cgroup.message} Exit code {SIGKILL_EXIT_CODE}.")
    return runtime
