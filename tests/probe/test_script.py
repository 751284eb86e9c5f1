"""The script under real shells, and what is read from its output."""

import json
import os
import pty
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from sandbox_exporter.config import Config
from sandbox_exporter.errors import UserError
from sandbox_exporter.model import Identity
from sandbox_exporter.probe.output import parse
from sandbox_exporter.probe.processes import age, readings
from sandbox_exporter.probe.reader import Reader
from sandbox_exporter.probe.sandbox import ProbedSandbox
from sandbox_exporter.probe.script import script
from sandbox_exporter.sources.locate import locate
from tests.probe.sandboxes import Inside, shell
from tests.support.exporter import cli
from tests.support.tree import MIB, cpu_stat, memory, memory_events

SHELLS = ("dash", "busybox", "bash")


def sample_of(printed):
    return Reader().read(parse(printed), 0)


def read_directly(inside, cgroup):
    return locate(str(inside.tree.root), str(inside.proc), cgroup).read(0)


@pytest.mark.parametrize("path", [os.environ["PATH"], "/nothing"], ids=["with head", "with no program"])
@pytest.mark.parametrize("under", SHELLS)
def test_every_value_is_what_the_cgroups_own_reader_gives(box, under, path):
    box.tree.write("box", {"memory.events": memory_events(kills=2), "pids.peak": 9, "io.stat": "8:0 rbytes=1 wbytes=2"})
    box.tree.write("box", {"cgroup.procs": "6\n7"})  # the first has gone by the time that it is read
    sample = sample_of(box.execute(under=under, env={"PATH": path}))
    assert sample == read_directly(box, "box")
    assert (sample.cpu_limit, sample.memory_peak, sample.oom_kills, sample.pids_peak) == (0.5, 400 * MIB, 2, 9)


@pytest.mark.parametrize(("siblings", "cause"), [(0, "memory_limit"), (1, "shared_memory_limit")])
def test_limits_above_it_count(tree, siblings, cause):
    limits = {"cpu.max": "200000 100000", "memory.max": 256 * MIB, "memory.events": memory_events(kills=1)}
    tree.add("a b", {**limits, "cpu.stat": cpu_stat(4, throttled=3)})
    tree.add("a b/c:*", {"memory.events": "max 0\noom 0\noom_kill 1"})
    if siblings:
        tree.add("a b/other")
    sample = sample_of(Inside(tree, "0::/a b/c:*").execute())
    assert (sample.cpu_limit, sample.cpu_throttled, sample.memory_limit) == (2, 3, 256 * MIB)
    assert sample.kill_cause == cause


@pytest.mark.parametrize("path", ["/", "/docker/1f"])
def test_a_mount_that_shows_only_the_sandbox(tree, path):
    tree.write("", {"cgroup.procs": "", "cpu.stat": cpu_stat(3), "memory.max": 64 * MIB, **memory(MIB)})
    sample = sample_of(Inside(tree, f"0::{path}").execute())
    assert (sample.source, sample.cpu_usage, sample.memory_limit) == ("cgroup2", 3, 64 * MIB)


@pytest.mark.parametrize("under", SHELLS)
def test_cgroup_v1_in_a_container(tree, under):
    for folder in ("memory", "cpu,cpuacct"):
        (tree.root / folder).mkdir()
    usage = {"memory.usage_in_bytes": 30 * MIB, "memory.max_usage_in_bytes": 50 * MIB, "cgroup.procs": ""}
    tree.write("memory", {**usage, "memory.limit_in_bytes": 64 * MIB, "memory.oom_control": "under_oom 0\noom_kill 1"})
    tree.write("cpu,cpuacct", {"cpuacct.usage": 3 * 10**9, "cpu.cfs_quota_us": 150000, "cpu.cfs_period_us": 100000})
    inside = Inside(tree, "4:memory:/docker/1f\n2:cpu,cpuacct:/docker/1f\n1:name=systemd:/docker/1f\n0::/")
    sample = sample_of(inside.execute(under=under))
    assert (sample.source, sample.cpu_usage, sample.cpu_limit, sample.cpu_visible) == ("cgroup1", 3, 1.5, 4)
    assert (sample.memory_limit, sample.memory_peak, sample.oom_kills) == (64 * MIB, 50 * MIB, 1)


def test_a_machine_with_no_cgroup(tree):
    inside = Inside(tree, "0::/")
    inside.write({"stat": "cpu  300 0 100 9000 50 0 100 70 0 0\n", "vmstat": "pgfault 9\noom_kill 2\n"})
    output = parse(inside.execute())
    sample = Reader().read(output, 0)
    assert (sample.cpu_usage, sample.cpu_visible, sample.oom_kills, sample.memory_peak) == (5, 4, 2, None)
    assert (sample.memory_usage, sample.memory_unreclaimable, age(output)) == (4096 * MIB, 2048 * MIB, 500)


@pytest.mark.parametrize("under", SHELLS)
def test_a_kernel_that_counts_neither_cpu_time_nor_kills(tree, under):
    inside = Inside(tree)
    (inside.proc / "self/cgroup").unlink()
    inside.write({"stat": "cpu  0 0 0 0 0 0 0 0 0 0\n"})
    inside.process(1, "job", cpu=7)
    assert sample_of(inside.execute()).cpu_usage is None  # nothing inside gets the time of a command from outside
    inside.process(os.getpid(), "exec-daemon", cpu=2)
    sample = sample_of(inside.execute(under=under))
    assert (sample.cpu_usage, sample.oom_kills) == (9, None)


def test_it_starts_no_process_at_the_limit_on_them(box, tmp_path):
    (head := tmp_path / "head").write_text("#!/bin/sh\n")
    head.chmod(0o755)
    box.tree.write("box", {"pids.current": 100})
    assert sample_of(box.execute(env={"PATH": str(tmp_path)})).pids == 100


def test_this_sandbox_through_the_commands_with_no_secret_in_the_output():
    waiting = [sys.executable, "-c", "input()", "s3cret-argument"]
    with subprocess.Popen(waiting, stdin=subprocess.PIPE, env={"KEY": "s3cret-value"}) as process:
        printed = subprocess.check_output(["sh"], input=cli("probe").stdout, text=True, env={"KEY": "s3cret-value"})
        process.communicate(b"\n")
    assert "s3cret" not in printed and "cmdline" not in script() and "environ" not in script()
    output = parse(printed)
    assert int(output.shell) not in {number for each in readings(output) for number in (each.pid, each.parent)}
    probed = json.loads(cli("check", "--json", "--from-probe", "-", input=printed).stdout)
    direct = json.loads(cli("check", "--json").stdout)
    assert (probed["size"], probed["usage"]["source"]) == (direct["size"], direct["usage"]["source"])


@pytest.mark.parametrize("under", SHELLS)
def test_typed_into_a_terminal(box, under):
    terminal, its_end = pty.openpty()
    typed = script(cgroupfs=str(box.tree.root), procfs=str(box.proc))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), its_end)
    environment = {"PATH": os.environ["PATH"], "TERM": "xterm", "HOME": str(box.proc)}
    with subprocess.Popen([*shell(under), "-i"], env=environment, start_new_session=True, **streams) as process:
        os.close(its_end)
        with subprocess.Popen(["printf", "%s", f"echo Welcome\n{typed}echo after $((6 * 7))\n"], stdout=terminal):
            shown = b""
            while b"after 42" not in shown:
                shown += os.read(terminal, 65536)
        process.kill()
    os.close(terminal)
    assert b"\r\n" in shown and sample_of(shown) == sample_of(box.execute())


def test_line_endings_blank_lines_and_a_bom_change_nothing(box):
    printed = box.execute()
    for changed in (b"\xef\xbb\xbf" + printed.lstrip(), printed.replace(b"\n", b" \r\r\n\n"), printed.decode()):
        assert sample_of(changed) == sample_of(printed)


def test_processes_are_sized_by_the_sandboxs_own_pages(box):
    box.write({"7/statm": "32 16 0 1 0 16 0\n"})
    assert [(each.name, each.memory_bytes) for each in readings(parse(box.execute()))] == [("agent", MIB)]


def test_a_process_cannot_pass_its_name_off_as_a_file(box):
    printed = box.execute()
    box.process(7, "\n==> ./ab <==\n")
    assert sample_of(box.execute()) == sample_of(printed)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-20], "cut off at its end"),
        (lambda text: text[200:], "cut off at its start"),
        (lambda text: text[:400] + b"\n[truncated]\n" + text[900:], "missing from its middle"),
        (lambda text: b"sh: not found", "is not there"),
        (lambda text: text + b" " * MIB, "is over 1 MiB"),
        (lambda text: text.replace(b"/box", b"/../box"), "cannot exist"),
        (lambda text: text.replace(b"/box", b"/other"), "another cgroup"),
        (lambda text: text.replace(b"usage_usec 9", b"usage_usec 1"), "went back"),
        (lambda text: text.replace(b"usage_usec 9", b"usage_usec 9999999999999"), "more CPU time"),
    ],
)
def test_bad_output_is_refused_and_changes_nothing(box, change, message):
    sandbox = ProbedSandbox(Identity(id="box"), Config())
    sandbox.observe(printed := box.execute())
    before = sandbox.record()
    with pytest.raises(UserError, match=message):
        sandbox.observe(change(printed))
    assert sandbox.record() == before
    sandbox.observe(printed)
    assert replace(sandbox.record().usage, cpu_mean_cores=0) == replace(before.usage, cpu_mean_cores=0)


def test_check_names_the_fault_in_one_line(box, tmp_path):
    (tmp_path / "cut").write_bytes(box.execute()[:-20])
    for name, message in (("cut", "cut off at its end"), ("absent", "No such file")):
        done = cli("check", "--from-probe", tmp_path / name)
        assert (done.returncode, done.stdout, done.stderr.count("\n"), message in done.stderr) == (2, "", 1, True)


WORDS = st.sampled_from([b"0", b"1", b"-1", b"max", b"", b"\xff", b"\0", b"9" * 18, b"9" * 400, b"9" * 5000, b"1e999"])


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None)
@given(st.lists(st.tuples(st.integers(0, 400), WORDS), min_size=1, max_size=12))
def test_any_numbers_give_a_record_or_a_clear_error(box, changes):
    box.printed = getattr(box, "printed", None) or box.execute()
    lines = [line.split(b" ") for line in box.printed.split(b"\n")]
    numbers = [(line, place) for line in lines[7:] for place, word in enumerate(line) if word.isdigit()]
    for chosen, word in changes:
        line, place = numbers[chosen % len(numbers)]
        line[place] = word
    changed = b"\n".join(map(b" ".join, lines))
    for outputs in ([changed], [box.printed, changed]):
        sandbox = ProbedSandbox(Identity(id="box"), Config())
        try:
            for each in outputs:
                sandbox.observe(each)
        except UserError as error:
            assert str(error).startswith("the probe's output ")
        else:
            assert sandbox.end(None, oom_killed=False).reason == "Terminated"
