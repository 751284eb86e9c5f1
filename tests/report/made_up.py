"""Synthetic records and rollouts."""

import json

import msgspec

from sandbox_exporter.analysis.endings import oom_in
from sandbox_exporter.analysis.excerpt import Excerpt
from sandbox_exporter.analysis.runs import RunTable
from sandbox_exporter.model import Record
from sandbox_exporter.report.gather import Gathering, Selection
from sandbox_exporter.units import MIB


def record(name, need_mib=100, *, limit_mib=1024, usage=(), size=(), **fields):
    """A run that needs this much memory, and is killed if that is over its limit."""
    over = limit_mib is not None and need_mib > limit_mib
    peak = round((limit_mib if over else need_mib) * MIB)
    return {
        "id": name,
        "uid": f"uid-{name}",
        "workload": "swe",
        "phase": "terminated",
        "reason": "OOMKilled" if over else "Exited",
        "exit_code": None if over else 0,
        "started_at": "2027-01-02T10:00:00.000Z",
        "ended_at": "2027-01-02T10:01:00.000Z",
        "size": {"cpu": 2, "memory_bytes": limit_mib and limit_mib * MIB, "visible_cpus": 2, **dict(size)},
        "usage": {
            "cpu_seconds": 30,
            "cpu_throttled_seconds": 0,
            "cpu_peak_cores": 1,
            "memory_peak_bytes": peak,
            "memory_unreclaimable_peak_bytes": peak,
            "oom_kills": int(over),
            "source": "cgroup2",
            **dict(usage),
        },
        **fields,
    }


def killed(name, cause, need_mib=100, *, process=None, outlived=False, **fields):
    """A run with one kill, which ended it unless it was `outlived`."""
    kill = {"at": "2027-01-02T10:00:59.000Z", "cause": cause, "process": process, "outlived": outlived}
    end = {} if outlived else {"reason": "OOMKilled", "cause": cause, "exit_code": None}
    if cause == "memory_daemon":  # the kernel counts none of its kills
        return record(name, need_mib, **end, **fields)
    return record(name, need_mib, **{"usage": {"oom_kills": 1}, "kills": [kill], **end, **fields})


def stopped(name, cause, need_mib=100, **fields):
    return record(name, need_mib, reason="Terminated", cause=cause, exit_code=None, **fields)


def excerpt(row):
    return msgspec.convert(row, Excerpt)


def table(records):
    runs = RunTable()
    for each in records:
        runs.add(each, oom_in(each))
    return runs


def gathered(rows, uids="run", **options):
    gathering = Gathering(Selection(), binding_share=0.05, **options)
    gathering.read_records(
        "made up", (msgspec.convert(row | {"uid": f"{uids}{n}"}, Record) for n, row in enumerate(rows))
    )
    return gathering


def report_on(rows, node=None, **options):
    return gathered(rows, **options).report(0.01, node)


def sandbox(name, outcome="completed", **fields):
    return {"kind": "sandbox", "role": "agent", "sandbox_id": name, "outcome": outcome, **fields}


def unreachable(name):
    return sandbox(name, "sandbox_error", error_type="SandboxBackendUnreachableError")


def rollout(task, *observations, **fields):
    return {"instance_id": task, "ng_agent_observations": {"source": "agent", "records": list(observations)}, **fields}


def write(path, rows):
    with open(path, "w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return str(path)
