"""What following processes adds to the exporter's CPU. The processes are real, and the cgroups are folders."""

import contextlib
import subprocess
import time

from tests.benchmarks.common import busy_files, cpu_seconds, fleet_tree, overwrite, serve

SECONDS = 30


@contextlib.contextmanager
def sleepers(count):
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(subprocess.Popen(["sleep", "600"])) for _ in range(count)]
        try:
            yield [each.pid for each in processes]
        finally:
            for each in processes:
                each.kill()


def measure(name, sandboxes, pids, *, is_busy):
    """Two exporters run side by side, and only one finds processes in its cgroups."""
    with contextlib.ExitStack() as stack:
        fleets = [stack.enter_context(fleet_tree(sandboxes)) for _ in range(2)]
        for path in fleets[0][1]:
            fleets[0][0].write(path, {"cgroup.procs": "\n".join(map(str, pids))})
        exporters = [stack.enter_context(serve(*each)).process.pid for each in fleets]
        before, deadline = [*map(cpu_seconds, exporters)], time.monotonic() + SECONDS
        step = 1
        while time.monotonic() < deadline:
            step += 1
            for tree, paths in fleets if is_busy else ():
                for path in paths:
                    overwrite(tree, path, busy_files(step))
            time.sleep(1)
        followed, bare = ((cpu_seconds(pid) - used) / SECONDS for pid, used in zip(exporters, before, strict=True))
        print(f"{name}: {followed:.2%} of a core with processes, {bare:.2%} without")


def main():
    with sleepers(5000) as pids:
        measure("1,000 idle sandboxes of 5 processes", 1000, pids[:5], is_busy=False)
        measure("1,000 busy sandboxes of 5 processes", 1000, pids[:5], is_busy=True)
        measure("1 busy sandbox of 5,000 processes", 1, pids, is_busy=True)


if __name__ == "__main__":
    main()
