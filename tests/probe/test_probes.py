"""`Probe` and `AsyncProbe`."""

import asyncio
import gc
import json
import tempfile

import pytest

import sandbox_exporter
from sandbox_exporter import AsyncProbe, Probe, UserError
from tests.support.exporter import cli
from tests.support.tree import MIB, cpu_stat, memory, memory_events

KILLED = {"memory.events": memory_events(hits=9, kills=1), **memory(90 * MIB, peak=512 * MIB)}


def test_each_step_has_its_own_use_and_kills(box, tmp_path):
    probe = Probe(box.execute, id="sbx-1f", workload="swe", labels={"a": "1"})
    with probe.step("build") as build:
        box.tree.write("box", {"cpu.stat": cpu_stat(11, throttled=1)})
    with pytest.raises(KeyError), probe.step("test") as test:
        box.tree.write("box", {"cpu.stat": cpu_stat(18, throttled=1), **KILLED})
        raise KeyError
    assert [(each.usage.cpu_seconds, each.usage.oom_kills) for each in (build, test)] == [(2, 0), (7, 1)]
    assert "killed" in test.summary and "512 MiB" in test.summary and "killed" not in build.summary
    probe.annotate(outcome="failed", labels={"b": "2"})
    running, record = probe.record(), probe.end()
    assert (running.phase, record.reason, record.revision > running.revision) == ("running", "Terminated", True)
    assert (record.id, record.outcome, record.labels, record.node) == ("sbx-1f", "failed", {"a": "1", "b": "2"}, None)
    assert [(kill.step, kill.cause, kill.outlived) for kill in record.kills] == [(test.index, "memory_limit", True)]
    assert (record.size.cpu, record.size.memory_bytes, record.usage.cpu_seconds) == (0.5, 512 * MIB, 18)
    assert [each.name for each in record.processes] == ["agent"]
    assert [step.name for step in record.steps] == ["build", "test"] and record.lifetime >= 100

    sandbox_exporter.append_record(path := tmp_path / "runs.jsonl", record)
    assert list(sandbox_exporter.read_records(path)) == [record]
    assert "swe" in json.dumps(json.loads(cli("report", "--json", path).stdout))


@pytest.mark.parametrize(
    ("said", "reason"), [({}, "Lost"), ({"oom_killed": True}, "OOMKilled"), ({"exit_code": 3}, "Exited")]
)
def test_a_sandbox_that_dies_keeps_its_last_reading(box, said, reason):
    box.tree.write("box", KILLED)
    probe = Probe(box.execute)
    with probe.step("test") as step:
        box.is_dead = True
    assert (step.measured, step.summary, step.usage.oom_kills) == (False, "This step was not measured.", None)
    assert "the sandbox is unreachable" in step.problem
    assert probe.record().reason == "Lost"
    record = probe.end(**said)
    assert (record.id, record.reason, record.usage.exact, record.usage.cpu_seconds) == ("box", reason, False, 9)
    assert "after that are not known" in record.message
    assert record.steps[0].ended_at and not record.steps[0].usage.exact


def test_a_sandbox_that_answers_again_is_not_lost(box):
    probe = Probe(box.execute)
    with probe.step("test"):
        box.is_dead = True
        box.tree.write("box", KILLED)
    assert probe.record().reason == "Lost"
    box.is_dead = False
    record = probe.record()
    assert (record.reason, record.usage.exact, record.steps[0].usage.oom_kills) == (None, True, 1)


@pytest.mark.parametrize(("execute", "problem"), [(lambda _: None, "gave a NoneType"), (str, "is not there")])
def test_a_probe_that_never_works_breaks_no_step(execute, problem):
    probe, ran = Probe(execute), []
    with probe.step("test") as step:
        ran.append(True)
    assert ran and problem in step.problem
    with pytest.raises(UserError, match=problem):
        probe.record()


async def test_steps_overlap_and_a_silent_sandbox_is_given_up(box):
    probe = AsyncProbe(lambda script: asyncio.to_thread(box.execute, script))
    both = asyncio.Barrier(2)

    async def command(name):
        async with probe.step(name) as step:
            if await both.wait():
                box.tree.write("box", {"cpu.stat": cpu_stat(10, throttled=1)})
            await both.wait()
        return step.usage.cpu_seconds

    assert await asyncio.gather(command("a"), command("b")) == [1, 1]
    assert (await probe.record()).usage.cpu_seconds == 10
    async with AsyncProbe(lambda _: asyncio.Event().wait(), timeout=0.01).step("hung") as step:
        pass
    assert "TimeoutError" in step.problem


def test_it_leaves_no_files(box, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    probe = Probe(box.execute)
    probe.record()
    assert list(scratch.iterdir())
    del probe
    gc.collect()
    assert not list(scratch.iterdir())
