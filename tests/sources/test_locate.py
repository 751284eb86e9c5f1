import os
from types import SimpleNamespace

import psutil
import pytest

from sandbox_exporter.errors import UserError
from sandbox_exporter.model import UNLIMITED
from sandbox_exporter.sources.base import Gone
from sandbox_exporter.sources.files import Descriptors
from sandbox_exporter.sources.locate import locate
from tests.support.tree import MIB, ORDINARY, keyed

V1_NO_LIMIT = 9223372036854771712


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{content}\n")


@pytest.fixture
def own(tmp_path):
    """Locates a process with these lines of /proc/self/cgroup and these mounts: (top, folder, type, options)."""

    def find(cgroup, mounts, **options):
        lines = [
            f"1 1 0:1 {top} {str(at).replace(' ', chr(92) + '040')} rw - {kind} x rw,{on}"
            for top, at, kind, on in mounts
        ]
        files = {"self/cgroup": cgroup, "self/mountinfo": "\n".join(lines), "meminfo": f"MemTotal: {8 << 20} kB"}
        write(tmp_path / "proc", files)
        return locate(proc=str(tmp_path / "proc"), **{"environ": {}} | options)

    return find


@pytest.mark.parametrize(
    ("cgroup", "top", "mounted"),
    [("0::/a b/box", "/", ""), ("0::/", "/", "a b/box"), ("0::/a b/box", r"/a\040b/box", "a b/box")],
    ids=["host namespace", "private namespace", "its own subtree mounted"],
)
def test_its_own_v2_cgroup(tree, own, cgroup, top, mounted):
    tree.add("a b/box", {"memory.max": 64 * MIB})
    target = own(cgroup, [(top, tree.root / mounted, "cgroup2", "")], environ={"OPENSANDBOX_ID": "osb-1"})
    assert (target.identity.id, target.source.read(0).memory_limit) == ("osb-1", 64 * MIB)


def test_a_limit_above_the_hosts_memory_is_not_capacity(tree, own):
    tree.add("box", {"memory.max": 1 << 40})
    sample = own("0::/box", [("/", tree.root, "cgroup2", "")]).source.read(0)
    assert (sample.memory_limit, sample.memory_capacity) == (1 << 40, 8 << 30)


def test_with_no_cgroup_of_its_own_the_machine_is_the_sandbox(tree, own):
    for mounts in ([], [("/", tree.root, "cgroup2", "")]):
        sample = own("0::/", mounts).source.read(0)
        assert (sample.source, sample.oom_kills, sample.memory_peak) == ("psutil", None, None)
        assert 0 < sample.memory_unreclaimable <= sample.memory_capacity


def test_a_machine_with_no_cache_holds_no_more_than_it_uses(own, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=100, free=60, available=55))
    sample = own("0::/", []).source.read(0)
    assert (sample.memory_usage, sample.memory_unreclaimable) == (40, 40)


def v1_host(root):
    stat = keyed(total_rss=30 * MIB, total_cache=70 * MIB, total_inactive_file=50 * MIB, total_active_file=20 * MIB)
    write(
        root,
        {
            "memory/memory.usage_in_bytes": 4 << 30,
            "memory/memory.limit_in_bytes": V1_NO_LIMIT,
            "memory/pod/memory.limit_in_bytes": 256 * MIB,
            "memory/pod/box/memory.limit_in_bytes": V1_NO_LIMIT,
            "memory/pod/box/memory.usage_in_bytes": 100 * MIB,
            "memory/pod/box/memory.stat": stat,
            "memory/pod/box/cgroup.procs": 7,
            "cpu/release_agent": "",
            "cpu/cpuacct.usage": 999 * 10**9,
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/box/cpuacct.usage": 3 * 10**9,
            "cpu/box/cpu.cfs_quota_us": 50000,
            "cpu/box/cpu.cfs_period_us": 100000,
            "cpu/box/cpu.stat": keyed(nr_periods=9, nr_throttled=4, throttled_time=2 * 10**9),
            "unified/cgroup.controllers": "",
        },
    )
    kinds = (("memory", "cgroup", "memory"), ("cpu", "cgroup", "cpu,cpuacct"), ("unified", "cgroup2", ""))
    return [("/", root / name, kind, options) for name, kind, options in kinds]


def test_v1_on_a_hybrid_host(tmp_path, own):
    sample = own("4:memory:/pod/box\n2:cpu,cpuacct:/box\n0::/", v1_host(tmp_path / "v1")).source.read(0)
    assert (sample.source, sample.memory_capacity, sample.memory_unreclaimable) == ("cgroup1", 256 * MIB, 30 * MIB)
    assert (sample.cpu_capacity, sample.cpu_usage, sample.cpu_throttled) == (0.5, 3, 2)
    assert (sample.memory_peak, sample.oom_kills, sample.cpu_waiting, sample.unreadable) == (None, None, None, ())


def test_v1_never_gives_the_hosts_cpu_time_as_the_sandboxs(tmp_path, own):
    ticks = os.sysconf("SC_CLK_TCK")
    write(tmp_path / "proc", {"7/stat": f"7 (a) b) S 1 1 1 0 0 0 0 0 0 0 {ticks} {ticks} {ticks} {ticks} 20"})
    sample = own("4:memory:/pod/box\n2:cpu,cpuacct:/", v1_host(tmp_path / "v1")).source.read(0)
    assert (sample.cpu_usage, sample.cpu_limit, sample.cpu_throttled) == (4, UNLIMITED, None)


def test_a_cgroup_by_path_needs_v2(tmp_path):
    v1_host(tmp_path)
    with pytest.raises(UserError, match="cgroup v1"):
        locate(str(tmp_path / "unified"), cgroup="box")


@pytest.mark.parametrize("spelling", ["a/box", "/a/box/", "a//./box", "{root}/a/box"])
def test_a_path_as_people_write_it(tree, spelling):
    tree.add("a/box")
    identity = locate(str(tree.root), cgroup=spelling.format(root=tree.root)).identity
    assert (identity.id, identity.workload) == ("box", "a")


def test_a_cgroup_removed_in_the_middle_of_a_reading_is_gone(tree, monkeypatch):
    tree.add("box", {"io.stat": None})
    source = locate(str(tree.root), cgroup="box").source
    reads, pread = [], os.pread

    def remove_after_three(*arguments):
        reads.append(arguments)
        if len(reads) == 3:
            tree.remove("box")
        return pread(*arguments)

    monkeypatch.setattr(os, "pread", remove_after_three)
    with pytest.raises(Gone):
        source.read(1)


def test_descriptors_are_given_back(tree):
    tree.add("box")
    budget = Descriptors(spare=len(ORDINARY))
    source = locate(str(tree.root), cgroup="box", budget=budget).source
    assert source.read(0).pids == 3
    assert budget.spare < 5
    del source
    assert budget.spare == len(ORDINARY)


@pytest.mark.parametrize("spare", [0, 100])
def test_files_may_come_and_go_with_their_controllers(tree, spare):
    tree.add("box", {"io.stat": None, "cpu.max": None, "cpuset.cpus.effective": "0-3"})
    descriptors, budget = os.listdir("/proc/self/fd"), Descriptors(spare)
    source = locate(str(tree.root), cgroup="box", budget=budget).source
    for now in range(3):
        sample = source.read(now)
        assert (sample.io_read, sample.cpu_capacity, sample.pids, sample.unreadable) == (None, 4, 3, ())
        assert not source.cpu_changed()

    tree.write("box", {"cpu.max": "50000 100000"})
    assert source.read(3).cpu_capacity == 0.5

    tree.write("box", {"cpu.max": None})
    source.close()
    assert [source.read(now).cpu_capacity for now in (4, 5)] == [None, 4]
    del source
    assert (budget.spare, os.listdir("/proc/self/fd")) == (spare, descriptors)
