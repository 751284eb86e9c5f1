"""The yardstick: the same per-sandbox series from the same files, written the usual way with prometheus-client."""

import sys
import threading
from pathlib import Path

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily


def keyed(path):
    return {key: int(value) for key, value in (line.split() for line in path.read_text().splitlines())}


def limit(path):
    text = path.read_text().split()
    return None if text[0] == "max" else int(text[0]) / int(text[1] if text[1:] else 1)


def read(folder):
    cpu, stat, events = (keyed(folder / name) for name in ("cpu.stat", "memory.stat", "memory.events"))
    usage, quota, memory_limit = (limit(folder / name) for name in ("memory.current", "cpu.max", "memory.max"))
    spans = [span.split("-") for span in (folder / "cpuset.cpus.effective").read_text().strip().split(",")]
    visible = sum(int(span[-1]) - int(span[0]) + 1 for span in spans)
    unreclaimable = max(usage - stat["active_file"] - stat["inactive_file"] - stat["slab_reclaimable"], 0)
    values = {
        "cpu_usage_seconds_total": cpu["usage_usec"] / 1e6,
        "cpu_limit_cores": quota,
        "cpu_visible_cores": visible,
        "cpu_capacity_cores": min(quota, visible),
        "cpu_periods_total": cpu["nr_periods"],
        "cpu_throttled_periods_total": cpu["nr_throttled"],
        "cpu_throttled_seconds_total": cpu["throttled_usec"] / 1e6,
        "memory_usage_bytes": usage,
        "memory_peak_bytes": limit(folder / "memory.peak"),
        "memory_working_set_bytes": max(usage - stat["inactive_file"], 0),
        "memory_unreclaimable_bytes": unreclaimable,
        "memory_anon_bytes": stat["anon"],
        "memory_file_bytes": stat["file"],
        "memory_swap_bytes": limit(folder / "memory.swap.current"),
        "memory_limit_bytes": memory_limit,
        "memory_headroom_bytes": memory_limit - unreclaimable,
        "memory_refaulted_pages_total": stat["workingset_refault_file"],
        "pids": limit(folder / "pids.current"),
        "pids_limit": limit(folder / "pids.max"),
        "pids_refused_total": keyed(folder / "pids.events")["max"],
    }
    values |= {
        f"memory_{key}_events_total": events[key] for key in ("high", "max", "oom", "oom_kill", "oom_group_kill")
    }
    for kind in ("cpu", "memory", "io"):
        for name, line in zip(
            ("waiting", "stalled"), (folder / f"{kind}.pressure").read_text().splitlines(), strict=True
        ):
            values[f"pressure_{kind}_{name}_seconds_total"] = int(line.rpartition("=")[2]) / 1e6
    devices = [dict(f.split("=") for f in line.split()[1:]) for line in (folder / "io.stat").read_text().splitlines()]
    for name, key in (("read", "rbytes"), ("written", "wbytes")):
        values[f"io_{name}_bytes_total"] = sum(int(device[key]) for device in devices)
    return values


class Collector:
    def __init__(self, root):
        self.folders = [path.parent for path in root.glob("*/*/cpu.stat")]

    def collect(self):
        families = {}
        for folder in self.folders:
            for name, value in read(folder).items():
                if name not in families:
                    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
                    families[name] = kind(f"sandbox_{name}", name, labels=["sandbox", "owner", "workload"])
                families[name].add_metric([folder.name, "default", folder.parent.name], value)
        return families.values()


if __name__ == "__main__":
    registry = CollectorRegistry()
    registry.register(Collector(Path(sys.argv[1])))
    server, _ = start_http_server(0, "127.0.0.1", registry)
    print(server.server_port, flush=True)
    threading.Event().wait()
