"""The CPU time of a scrape of 10,000 sandboxes, and of other fleets that are harder, against that of 1,000."""

import contextlib
import resource

from tests.benchmarks.common import fleet_tree
from tests.benchmarks.scraping import changing_fleet, medians

# As under a rootless engine on a kernel with PSI off.
LACKING = ("cpuset.cpus.effective", "io.stat", "cpu.pressure", "memory.pressure", "io.pressure")
# Each fleet's size, descriptor limit and missing files.
FLEETS = {
    "1,000": (1000, None, ()),
    "1,000 that lack five files": (1000, None, LACKING),
    "1,000 with 1,024 descriptors": (1000, 1024, ()),
    "10,000": (10_000, None, ()),
}


def main():
    print(f"The hard limit is {resource.getrlimit(resource.RLIMIT_NOFILE)[1]:,} descriptors.")
    with contextlib.ExitStack() as stack:
        costs = []
        for count, descriptors, lacking in FLEETS.values():
            tree, paths = stack.enter_context(fleet_tree(count))
            for path in paths:
                tree.write(path, dict.fromkeys(lacking))
            costs.append(stack.enter_context(changing_fleet(tree, paths, descriptors=descriptors)))
        seconds = [cpu for cpu, _ in medians(costs, rounds=7)]
    for name, each in zip(FLEETS, seconds, strict=True):
        print(f"{name}: {each * 1e3:.0f} ms, {each / seconds[0]:.1f} times")


if __name__ == "__main__":
    main()
