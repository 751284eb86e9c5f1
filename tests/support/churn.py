"""Sandboxes that come and go at a steady rate, in an ordinary folder."""

import shutil
import time
from collections import deque

from tests.support.tree import ORDINARY

_FILES = ("cpu.stat", "memory.current", "memory.peak", "memory.events", "cgroup.events")


def churn(tree, names, *, per_second, seconds_each=0.25):
    """Every tenth is OOM-killed. Each is removed as long after its end as it lived. Gives how many were killed."""
    living, ended, began, killed = deque(), deque(), time.monotonic(), 0
    at_once = max(int(per_second * seconds_each), 1)
    for step, name in enumerate([*names, *[None] * 2 * at_once]):
        time.sleep(max(began + step / per_second - time.monotonic(), 0))
        living.append(name)
        if name:
            (tree.root / "jobs" / name).mkdir()
            tree.write(f"jobs/{name}", {file: ORDINARY[file] for file in _FILES})
        if len(living) > at_once:
            ended.append(name := living.popleft())
            if name:
                killed += step % 10 == 0
                (tree.oom if step % 10 == 0 else tree.end)(f"jobs/{name}")
        if len(ended) > at_once and (name := ended.popleft()):
            shutil.rmtree(tree.root / "jobs" / name)
    return killed
