import ast
import asyncio
import importlib
import subprocess
import sys
import time
from pathlib import Path

import pytest

import sandbox_exporter
from tests.supervisor.runs import has_gone, process_in
from tests.support.tree import MIB, cpu_stat, memory, memory_events
from tools.waiting import eventually


@pytest.fixture
def job(tree):
    tree.add("job", {"cpu.max": "50000 100000", "memory.max": 512 * MIB, **memory(100 * MIB, peak=400 * MIB)})
    return {"cgroup": "job", "cgroupfs": str(tree.root)}


def test_importing_the_package_imports_nothing_else():
    program = "import sys; before = set(sys.modules); import sandbox_exporter; print(*set(sys.modules) - before)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "sandbox_exporter\n"
    assert not hasattr(sandbox_exporter, "nothing")


def test_check_and_snapshot(job):
    record = sandbox_exporter.check(**job)
    assert (record.size.cpu, record.usage.cpu_seconds, record.usage.memory_peak_bytes) == (0.5, 2, 400 * MIB)
    now = sandbox_exporter.snapshot(interval=0.01, **job)
    assert (now.cpu_count, now.cpu_used_pct, now.mem_total_mib, now.mem_used_mib) == (0.5, 0, 512, 100)


def test_a_block_is_charged_only_what_happened_in_it(tree, job):
    tree.write("job", {"memory.events": memory_events(kills=3)})
    with sandbox_exporter.measure(interval=0.01, **job) as block:
        tree.write("job", memory(200 * MIB, peak=400 * MIB))
        eventually(lambda: block.usage.memory_peak_bytes == 200 * MIB)
        tree.write("job", {**memory(50 * MIB, peak=400 * MIB), "cpu.stat": cpu_stat(2.5, throttled=1)})
        tree.write("job", {"memory.events": memory_events(kills=4)})
    usage = block.usage
    assert (usage.cpu_seconds, usage.oom_kills) == (0.5, 1)
    assert (usage.memory_peak_bytes, usage.memory_peak_sampled) == (200 * MIB, True)
    assert "oom_child_killed" in [finding.id for finding in block.findings]


def test_a_new_peak_is_the_kernels_and_an_exception_passes_through(tree, job):
    with pytest.raises(KeyError), sandbox_exporter.measure(interval=60, **job) as block:
        tree.write("job", memory(50 * MIB, peak=450 * MIB))
        raise KeyError
    assert (block.usage.memory_peak_bytes, block.usage.memory_peak_sampled) == (450 * MIB, False)


def test_a_cgroup_that_goes_leaves_the_last_values(tree, job):
    with sandbox_exporter.measure(interval=60, **job) as block:
        tree.remove("job")
    assert (block.usage.exact, block.usage.memory_peak_bytes) == (False, 100 * MIB)
    with pytest.raises(sandbox_exporter.UserError, match="no cgroup at"):
        sandbox_exporter.check(**job)


def test_this_sandbox():
    with sandbox_exporter.measure() as block:
        time.sleep(0.05)
    assert block.seconds >= 0.05 and block.usage.memory_peak_bytes > 0
    assert block.record.id == sandbox_exporter.check().id


@pytest.mark.parametrize("removed", [False, True], ids=["emptied", "then removed"])
def test_a_group_kill_in_the_block_ends_the_sandbox_as_check_says(tree, job, removed):
    with sandbox_exporter.measure(interval=0.01, **job) as block:
        tree.oom("job")
        checked = sandbox_exporter.check(**job)
        if removed:
            eventually(lambda: block.usage.oom_kills)
            tree.remove("job")
    assert (block.record.reason, block.record.cause) == (checked.reason, checked.cause) == ("OOMKilled", "memory_limit")
    assert [finding.id for finding in block.findings if "oom" in finding.id] == ["oom_sandbox_killed"]


async def test_measuring_in_a_coroutine(tree, job):
    async with sandbox_exporter.measure(**job) as block:
        tree.write("job", {"cpu.stat": cpu_stat(2.5), "memory.events": memory_events(kills=1)})
    assert (block.usage.cpu_seconds, block.record.kills[0].outlived) == (0.5, True)


@pytest.fixture
def plain(runner):
    return {"cgroup": False, "state_dir": runner.state, "cwd": runner.folder}


def test_run_gives_the_record_and_keeps_its_variables_to_the_command(runner, plain):
    (runner.folder / "msgspec.py").write_text("raise SystemExit(9)")
    script = "echo $SANDBOX_RUN_ID $PYTHONHOME; ls /proc/$$/fd; grep -c s3[c]ret /proc/$PPID/cmdline; exit 3"
    with open(runner.folder / "out", "w") as out:
        names = {"id": "-a b", "task": "t", "labels": {"k": "v=w"}}
        record = sandbox_exporter.run(["sh", "-c", script], env={"PYTHONHOME": "/s3cret"}, stdout=out, **names, **plain)
    assert (record.id, record.task, record.labels, record.exit_code) == ("-a b", "t", {"k": "v=w"}, 3)
    assert (runner.folder / "out").read_text() == "-a b /s3cret\n0\n1\n2\n0\n"
    assert runner.last() == record


async def test_runs_at_once_each_get_their_own_end(plain):
    ends = await asyncio.gather(
        sandbox_exporter.run_async(["sleep", "60"], timeout=0.1, **plain),
        sandbox_exporter.run_async(["no-such-program"], **plain),
    )
    assert [(each.reason, each.cause) for each in ends] == [("Timeout", "deadline"), ("Failed", None)]


@pytest.mark.parametrize(("memory", "message"), [("512", "add a unit"), ("512Mi", "cannot enforce --memory")])
def test_a_run_that_is_refused_raises(plain, memory, message):
    with pytest.raises(sandbox_exporter.UserError, match=message):
        sandbox_exporter.run(["true"], memory=memory, **plain)


async def test_cancelling_a_run_ends_even_a_command_that_ignores_it(runner, plain):
    command = ["sh", "-c", "trap '' TERM; echo $$ > pid; exec sleep 600"]
    task = asyncio.create_task(sandbox_exporter.run_async(command, **plain))
    process = await asyncio.to_thread(process_in, runner.folder / "pid")
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    eventually(lambda: has_gone(process))


def test_type_checkers_and_the_interpreter_see_the_same_names():
    package = ast.parse(Path(sandbox_exporter.__file__).with_suffix(".pyi").read_text())
    imports = [node for node in ast.walk(package) if isinstance(node, ast.ImportFrom)]
    typed = {name.asname: node.module for node in imports for name in node.names}
    assert typed.keys() == {name for names in sandbox_exporter._MODULES.values() for name in names}
    for name, module in typed.items():
        assert getattr(sandbox_exporter, name) is getattr(importlib.import_module(module), name)
