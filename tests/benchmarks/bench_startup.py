"""`check --json` and `env` as whole processes, against `python -c pass`."""

import compileall
import os
import statistics
import subprocess
import sys
import time

import sandbox_exporter
from tests.benchmarks.common import fleet_tree


def main():
    compileall.compile_dir(os.path.dirname(sandbox_exporter.__file__), quiet=1)
    script = os.path.join(os.path.dirname(sys.executable), "sandbox-exporter")
    with fleet_tree(1) as (tree, paths):
        selector = ["--path.cgroupfs", tree.root, "--cgroup", paths[0]]
        commands = {
            "python -c pass": [sys.executable, "-c", "pass"],
            "check --json": [script, "check", "--json", *selector],
            "check --json, own sandbox": [script, "check", "--json"],
            "env": [script, "env", *selector],
            "check": [script, "check", *selector],
        }
        times = {name: [] for name in commands}
        for _ in range(30):
            for name, command in commands.items():
                began = time.perf_counter()
                subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
                times[name].append(time.perf_counter() - began)
    medians = {name: statistics.median(each) for name, each in times.items()}
    for name, seconds in medians.items():
        print(f"{name}: {seconds * 1e3:.1f} ms, {seconds / medians['python -c pass']:.1f} times")


if __name__ == "__main__":
    main()
