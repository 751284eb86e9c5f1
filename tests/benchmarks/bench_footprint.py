"""The whole process, scraped every 15 s: its share of a core, and its resident memory."""

import contextlib
import time

from tests.benchmarks.common import busy_files, cpu_seconds, fetch, fleet_tree, overwrite, resident_mib, serve


def measure(count, *, busy, seconds, every_second=False):
    with fleet_tree(count) as (tree, paths), contextlib.ExitStack() as stack:
        (config := tree.root / "config.yaml").write_text(f"caps: {{sampled_each_second: {count}}}")
        exporter = stack.enter_context(
            serve(tree, paths, "--config.file", config) if every_second else serve(tree, paths)
        )
        pid, most = exporter.process.pid, 0
        fetch(exporter.port)
        began, cpu_before = time.monotonic(), cpu_seconds(pid)
        for second in range(1, seconds + 1):
            files = busy_files(second + 1)
            for path in paths if busy else ():
                overwrite(tree, path, files)
            if second % 15 == 0:
                fetch(exporter.port)
            most = max(most, resident_mib(pid))
            time.sleep(max(began + second - time.monotonic(), 0))
        share = (cpu_seconds(pid) - cpu_before) / (time.monotonic() - began)
        history = len(exporter.get(f"/v1/sandboxes/{paths[0].partition('/')[2]}/history"))
    state = ("all busy" if busy else "idle") + ", all sampled every second" * every_second
    print(f"{count:,} {state}: {share:.3%} of a core, at most {most:.1f} MiB, {history} s of history")


def main():
    measure(1, busy=False, seconds=60)
    measure(1000, busy=False, seconds=30)
    measure(1000, busy=True, seconds=30)
    measure(1000, busy=True, seconds=150, every_second=True)


if __name__ == "__main__":
    main()
