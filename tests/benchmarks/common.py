"""What the benchmarks share: a tree whose files are as long as a real kernel's, and ways to measure a process."""

import contextlib
import http.client
import os
import random
import tempfile
import time

import psutil

from tests.support.exporter import Exporter
from tests.support.tree import MIB, Tree, keyed, pressure

# The keys of memory.stat on Linux 6.12.
MEMORY_STAT = """anon file kernel kernel_stack pagetables sec_pagetables percpu sock vmalloc shmem zswap zswapped
file_mapped file_dirty file_writeback swapcached anon_thp file_thp shmem_thp inactive_anon active_anon inactive_file
active_file unevictable slab_reclaimable slab_unreclaimable slab workingset_refault_anon workingset_refault_file
workingset_activate_anon workingset_activate_file workingset_restore_anon workingset_restore_file workingset_nodereclaim
pgdemote_kswapd pgdemote_direct pgdemote_khugepaged pgpromote_success pgscan pgsteal pgscan_kswapd pgscan_direct
pgscan_khugepaged pgsteal_kswapd pgsteal_direct pgsteal_khugepaged pgfault pgmajfault pgrefill pgactivate pgdeactivate
pglazyfree pglazyfreed swpin_zero swpout_zero zswpin zswpout zswpwb thp_fault_alloc thp_collapse_alloc thp_swpout
thp_swpout_fallback numa_pages_migrated numa_pte_updates numa_hint_faults"""
LIMITS = {"cpu.max": "400000 100000", "memory.max": 16384 * MIB, "pids.max": 4096}
dice = random.Random(1)


def busy_files(step):
    """The files that change while a sandbox works, as they are after that many steps."""
    usec, usage = step * 10**7 + dice.randrange(10**6), dice.randrange(1000 * MIB, 2000 * MIB)
    cpu = {"usage_usec": usec, "user_usec": usec // 2, "system_usec": usec // 2, "core_sched.force_idle_usec": 0}
    cpu |= {"nr_periods": usec // 10**5, "nr_throttled": usec // 10**6, "throttled_usec": usec // 50}
    stat = {key: dice.randrange(100 * MIB) if dice.random() < 0.4 else 0 for key in MEMORY_STAT.split()}
    return {
        "cpu.stat": keyed(**cpu, nr_bursts=0, burst_usec=0),
        "memory.current": usage,
        "memory.peak": 2000 * MIB + usec,
        "memory.stat": keyed(**stat),
        "pids.current": dice.randrange(1, 200),
        "io.stat": f"8:0 rbytes={usec * 3} wbytes={usec * 7} rios={step} wios={step} dbytes=0 dios=0",
    } | {f"{kind}.pressure": pressure(usec / 7e7, usec / 9e7) for kind in ("cpu", "memory", "io")}


@contextlib.contextmanager
def fleet_tree(count, *, workloads=5):
    """On a tmpfs. Gives the tree and its sandboxes' paths, which `*/*` matches."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        tree, paths = Tree(folder), [f"w{n % workloads}/sbx-{dice.getrandbits(64):016x}" for n in range(count)]
        for path in paths:
            tree.add(path, LIMITS | busy_files(1))
        yield tree, paths


def serve(tree, paths, *arguments, **options):
    selector = ("--cgroup", paths[0]) if len(paths) == 1 else ("--discover", "*/*")
    return Exporter("--path.cgroupfs", tree.root, *selector, *arguments, **options)


def cpu_seconds(pid):
    """From the process's CPU clock, which counts nanoseconds, where /proc counts hundredths of a second."""
    return time.clock_gettime(~pid << 3 | 2)


def resident_mib(pid):
    return psutil.Process(pid).memory_info().rss / MIB


def fetch(port, path="/metrics", connection=None):
    """As Prometheus does, with gzip. Gives the body as it was sent."""
    with contextlib.nullcontext(connection) if connection else contextlib.closing(connect(port)) as client:
        client.request("GET", path, headers={"Accept-Encoding": "gzip"})
        return client.getresponse().read()


def connect(port):
    return http.client.HTTPConnection("127.0.0.1", port, timeout=300)


def percentile(values, share):
    return sorted(values)[min(int(share * len(values)), len(values) - 1)]


def overwrite(tree, path, files):
    """Rewrites files with no moment at which one is empty, which a kernel's files never are."""
    for name, content in files.items():
        descriptor = os.open(f"{tree.root}/{path}/{name}", os.O_WRONLY)
        os.ftruncate(descriptor, os.write(descriptor, f"{content}\n".encode()))
        os.close(descriptor)
