"""Synthetic records and rollouts."""

import json

from sandbox_exporter.units import MIB


def record(name, need_mib=100, *, limit_mib=1024, usage=(), size=(), **fields):
    """A run that needs this much memory, and is killed if that is over its limit."""
    killed = limit_mib is not None and need_mib > limit_mib
    peak = round((limit_mib if killed else need_mib) * MIB)
    return {
        "id": name,
        "uid": f"uid-{name}",
        "workload": "swe",
        "phase": "terminated",
        "reason": "OOMKilled" if killed else "Exited",
        "exit_code": None if killed else 0,
        "started_at": "2027-01-02T10:00:00.000Z",
        "ended_at": "2027-01-02T10:01:00.000Z",
        "size": {"cpu": 2, "memory_bytes": limit_mib and limit_mib * MIB, "visible_cpus": 2, **dict(size)},
        "usage": {
            "cpu_seconds": 30,
            "cpu_throttled_seconds": 0,
            "cpu_peak_cores": 1,
            "memory_peak_bytes": peak,
            "memory_unreclaimable_peak_bytes": peak,
            "oom_kills": int(killed),
            "source": "cgroup2",
            **dict(usage),
        },
        **fields,
    }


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
