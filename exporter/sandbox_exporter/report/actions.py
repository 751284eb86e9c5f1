"""What to do about one workload, in words that need no statistics. Between backticks is a name or a command."""

from collections.abc import Iterator, Sequence

from sandbox_exporter.analysis.clustering import TaskCount
from sandbox_exporter.analysis.endings import DISRUPTIONS
from sandbox_exporter.analysis.fit import Fit
from sandbox_exporter.analysis.sizing import FEWEST_RUNS, format_limit
from sandbox_exporter.analysis.waste import Waste
from sandbox_exporter.report import wording
from sandbox_exporter.report.result import Workload
from sandbox_exporter.report.wording import counted, percent, quoted
from sandbox_exporter.units import format_cores, format_size

_MOST_NAMES = 3
_LEAST_FREED_PCT = 10
_FOR_THE_HOST = "Run fewer sandboxes on each node, or limit the largest ones."
_ELSEWHERE = {
    "host_memory": (_FOR_THE_HOST, "The host ran out of memory in {}."),
    "memory_daemon": (_FOR_THE_HOST, "systemd-oomd killed {} to relieve the host."),
    "shared_memory_limit": ("Run fewer sandboxes under the limit that they share, or raise that.", "It ran out in {}."),
}
_DISRUPTIONS = {
    "evicted_memory": "Raise the memory request, or run fewer on each node. A node short of memory evicted {}.",
    "evicted_disk": "Write less to disk, or request more ephemeral storage. A lack of disk space evicted {}.",
    "evicted": "Retry what the cluster evicted, as it does when it drains a node: {}.",
    "preempted": "Raise the pods' priority, or retry them. Pods of a higher priority displaced {}.",
    "node_shutdown": "Retry what a node's shutdown ended: {}.",
}


def actions(workload: Workload) -> Iterator[str]:
    yield from _changes(workload)
    yield from _ooms(workload)
    if workload.fit:
        yield _fit(workload.fit)
    for cause in DISRUPTIONS:
        if count := workload.endings.get(cause):
            yield _DISRUPTIONS[cause].format(counted(count, "run"))
    if fanout := workload.cpu.fanout_runs:
        yield f"Cap its threads with `sandbox-exporter env`. Too many of them slowed {counted(fanout, 'run')} down."
    yield from _settings(workload)


def _changes(workload: Workload) -> Iterator[str]:
    worse = [change for change in workload.changes or () if change.verdict == "worse"]
    if whole := [wording.rise(change) for change in worse if change.task is None]:
        yield f"Find out what has changed since the baseline: {'; '.join(whole)}."
    elif worse:
        tasks = list(dict.fromkeys(change.task or "" for change in worse))
        yield f"Look at {counted(len(tasks), 'task')} that got worse since the baseline: {_listed(tasks)}."


def _ooms(workload: Workload) -> Iterator[str]:
    census, memory = workload.oom, workload.memory
    victim = f" The program killed most often is {quoted(census.programs[0].name)}." if census.programs else ""
    own = census.count - census.elsewhere
    share = f"{own:,} of {counted(workload.runs, 'run')} {'may have run' if census.suspected else 'ran'} out of memory"
    if workload.tasks_apart:
        yield _fix_tasks(workload.tasks_apart) + victim
    elif census.verdict == "clustered":
        worst = _listed([each.task for each in census.tasks])
        yield f"Look at the tasks that run out of memory most, before you raise the limit: {worst}.{victim}"
    elif memory.trial_limit_bytes:
        yield f"Try a memory limit of {format_limit(memory.trial_limit_bytes)}, and measure again: {share}.{victim}"
    elif own and not memory.limit_bytes:
        yield f"See why {share}, with `sandbox-exporter sandboxes get`.{victim}"
    for cause, (remedy, what) in _ELSEWHERE.items():
        if count := census.causes.get(cause):
            yield f"{remedy} {what.format(counted(count, 'run'))} A higher limit of their own will not help."


def _fix_tasks(tasks: Sequence[TaskCount]) -> str:
    names = _listed([each.task for each in tasks])
    if len(tasks) == 1:
        return f"Fix the task that keeps running out of memory, or give it a higher limit of its own: {names}."
    return f"Fix the {len(tasks):,} tasks that keep running out of memory, or give them a higher limit: {names}."


def _fit(fit: Fit) -> str:
    node = f"a node of {format_cores(fit.cores)} and {format_size(fit.memory_bytes)}"
    if fit.sandboxes is None:
        return f"These runs cannot tell how many fit on {node}. {fit.why_not}"
    if not fit.sandboxes:
        return f"Use a larger node: one sandbox may need more than {node} has."
    return (
        f"Run at most {fit.sandboxes:,} at once on {node}. With limits of {format_limit(fit.limit_bytes or 0)} or "
        f"less, they should fill its memory no more than {percent(fit.risk_pct)} of the time."
    )


def _settings(workload: Workload) -> Iterator[str]:
    memory, cpu, limits = workload.memory, workload.cpu, []
    if memory.limit_bytes and memory.limit_bytes != memory.current_limit_bytes:
        now = format_limit(memory.current_limit_bytes) if memory.current_limit_bytes else "unlimited"
        limits.append(f"the memory limit to {format_limit(memory.limit_bytes)} (now {now})")
    if cpu.limit_cores and cpu.limit_cores != cpu.current_limit_cores:
        now = format_cores(cpu.current_limit_cores) if cpu.current_limit_cores else "unlimited"
        limits.append(f"the CPU limit to {format_cores(cpu.limit_cores)} (now {now})")
    if limits:
        yield f"{'For the other tasks, set' if workload.tasks_apart else 'Set'} {' and '.join(limits)}."
    elif memory.limit_bytes:
        yield f"Keep the memory limit of {format_limit(memory.limit_bytes)}."

    freed = []
    # Lower requests would put more sandboxes on nodes that are already full.
    nodes_are_full = workload.oom.elsewhere or "evicted_memory" in workload.endings
    waste = None if nodes_are_full else workload.waste.get("memory")
    if memory.request_bytes and waste and _is_worth_freeing(waste):
        freed.append(f"{format_limit(memory.request_bytes)} (now {format_size(waste.request)})")
    if cpu.request_cores and (waste := workload.waste.get("cpu")) and _is_worth_freeing(waste):
        freed.append(f"{format_cores(cpu.request_cores)} (now {format_cores(waste.request)})")
    if freed:
        yield f"Request {' and '.join(freed)}, to free what it reserves and does not need."

    if not memory.limit_bytes and not memory.trial_limit_bytes:
        if workload.runs < FEWEST_RUNS:
            yield f"Run it more. A suggested limit takes {FEWEST_RUNS} runs, and there are {workload.runs}."
        elif not workload.oom.count and not any(map(workload.endings.get, DISRUPTIONS)):
            yield "Follow its runs with `sandbox-exporter run` or `serve`. Too few peaks are known to suggest a limit."


def _is_worth_freeing(waste: Waste) -> bool:
    return (waste.freed_pct or 0) >= _LEAST_FREED_PCT


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(map(quoted, names[:_MOST_NAMES])) + more
