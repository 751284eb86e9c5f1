"""One sentence for each record, and the same one on the page and in the terminal."""

import re
import subprocess
import time

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from sandbox_exporter.analysis.story import story
from sandbox_exporter.model import CAUSES, REASONS
from sandbox_exporter.model.record import Finding, Kill, Process
from sandbox_exporter.units import MIB
from tests.page.records import STORY, ended, killed, stored
from tests.support.exporter import cli
from tests.support.tree import cpu_stat, memory, memory_events, memory_stat
from tests.support.troubles import LIMITED
from tools.waiting import eventually

KILLED = killed("a")
(KILL,) = KILLED.kills
RUNNING = {"phase": "running", "reason": None, "cause": None, "exit_code": None, "ended_at": None}
NEAR = Finding(id="oom_imminent", severity="critical", evidence="It has 9 s left.", action="")


def with_kill(record=KILLED, **fields):
    return replace(record, kills=(replace(KILL, **fields),))


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (KILLED, STORY),
        (ended("a"), "It exited with code 0."),
        (ended("a", exit_code=None), "It exited."),
        (ended("a", **RUNNING), "It is running."),
        (
            ended("a", **RUNNING, findings=(NEAR,)),
            "It is running, and will soon be out of memory. It has 9 s left.",
        ),
        (ended("a", findings=(NEAR,)), "It exited with code 0."),
        (
            ended("a", reason="OOMKilled"),  # as an older format has it
            "It ended when the kernel killed it for lack of memory.",
        ),
        (
            with_kill(replace(KILLED, findings=()), step=None, process=Process(name="node", memory_bytes=MIB)),
            "It ended when the kernel killed a process, probably `node` (1 MiB or more), "
            "at the memory limit of 512 MiB.",
        ),
        (
            with_kill(ended("a", exit_code=1), outlived=True),
            "It exited with code 1, after the kernel killed `pytest` (475 MiB) at the memory limit of 512 MiB.",
        ),
        (
            replace(KILLED, reason="Timeout", cause="deadline", kills=()),
            'It ran out of time in step 2 ("run the tests").',
        ),
    ],
)
def test_the_sentence(record, expected):
    assert story(record) == expected


@pytest.mark.parametrize("cause", ["host_memory", "shared_memory_limit", "memory_daemon"])
def test_its_own_limit_is_not_blamed_for_memory_that_others_took(cause):
    assert "512 MiB" not in story(with_kill(replace(KILLED, cause=cause), cause=cause))


def test_the_remedy_is_the_one_that_the_findings_give(tree, serve):
    in_files = {"memory.stat": memory_stat(10 * MIB).replace("shmem 0", f"shmem {490 * MIB}")}
    tree.add("jobs/job", LIMITED | memory(500 * MIB) | in_files)
    exporter = serve()
    path = f"/v1/overview/{exporter.running('job')['uid']}"
    remedy = "; delete its files in /dev/shm and other tmpfs folders, or keep them on a disk."
    tree.write("jobs/job", {"memory.events": memory_events(kills=1)})
    eventually(lambda: exporter.get(path)["story"].endswith(remedy))
    tree.end("jobs/job", {"memory.events": memory_events(kills=2, group_kills=1)})
    exporter.ended("job")
    assert eventually(lambda: (told := exporter.get(path)["story"]).startswith("It ended") and told).endswith(remedy)


def test_a_kill_that_was_outlived_is_not_named_as_the_last():
    assert "killed it at" in story(with_kill(outlived=True))


def test_every_reason_and_cause_has_words_of_its_own():
    reasons = {"deadline": "Timeout", "node_lost": "Lost"} | dict.fromkeys(CAUSES[:4], "OOMKilled")
    by_cause = {story(ended("a", reason=reasons.get(cause, "Terminated"), cause=cause)) for cause in CAUSES}
    by_reason = {story(ended("a", reason=reason)) for reason in REASONS}
    assert (len(by_cause), len(by_reason)) == (len(CAUSES), len(REASONS))
    assert story(ended("a", reason="Terminated")) not in by_cause


def test_the_page_and_the_terminal_give_the_same_facts(page, serve, tmp_path):
    hostile = Process(name="<img src=x>\u202e\x1b[2J")
    other = killed("other", kills=(Kill(at=KILL.at, process=hostile),))
    untitled = ended("old", findings=(Finding(id="cpu_starved", severity="warning", evidence="Slow.", action=""),))
    exporter = serve(state_dir=stored(tmp_path, [killed("job", outcome="failed"), other, untitled]))

    page.goto(exporter.url)
    expect(page.locator("#ends li", has_text="job")).to_contain_text("OOMKilled · memory_limit · pytest")
    expect(page.locator("#ends li", has_text="other")).to_contain_text("[2J?")
    expect(page.locator("#ends li", has_text="old")).to_contain_text("cpu_starved")
    page.locator("#ends").get_by_role("link", name="job").click()
    expect(page.locator("#story")).to_have_text(STORY.replace("`", ""))
    expect(page.locator("#charts text")).to_contain_text(
        ["1. install", "2. run the tests", "limit 512 MiB", "pytest ✕"]
    )
    expect(page.locator("#events li")).to_contain_text(["peaked at 100 MiB", "run the tests", "pid 229"])
    expect(page.locator("#programs li")).to_contain_text(["pytest475 MiB", "cc1plus \N{MULTIPLICATION SIGN} 4"])
    page.goto(f"{exporter.url}/#sandbox=other")
    expect(page.locator("#story")).to_contain_text("<img src=x>\\u{202e}\\u{1b}[2J")

    printed = cli("sandboxes", "get", "job", "--url", exporter.url).stdout
    for fact in (STORY, "OOMKilled (memory_limit)", "failed", "pytest, pid 229", "1. install: It", "cc1plus (4 proc"):
        assert fact in printed
    assert "\x1b" not in cli("sandboxes", "get", "other", "--url", exporter.url).stdout


def test_a_running_sandbox_shows_its_processes_and_the_time_that_is_left(page, tree, serve):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        tree.add("jobs/job", LIMITED | {"cgroup.procs": process.pid})
        page.goto(f"{serve().url}/#sandbox=job")
        expect(page.locator("#programs code")).to_have_text(["cat"])
        began = time.monotonic()

        def grow():
            seconds = time.monotonic() - began
            tree.write("jobs/job", memory(round(280 + 6 * seconds) * MIB) | {"cpu.stat": cpu_stat(2 + seconds / 2)})
            return "will soon be out of memory" in (told := page.locator("#story").text_content()) and told

        assert re.search(r"will last about \d+ s", eventually(grow, 35, interval=0.2))
