import gzip
import json
import os
import subprocess
import sys
from contextlib import closing
from html.parser import HTMLParser
from pathlib import Path

import msgspec
import pytest
import yaml

import sandbox_exporter
from sandbox_exporter.cli.main import main
from sandbox_exporter.model import Record
from sandbox_exporter.report import matches
from sandbox_exporter.store.base import Entry
from sandbox_exporter.store.sqlite import SqliteStore
from tests.report.made_up import killed, record, rollout, sandbox, stopped, unreachable, write
from tests.support.tree import MIB, memory
from tools.waiting import free_port

HOSTILE = '<script>alert(1)</script>"\x1b[31m[bold]`x`\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))


@pytest.fixture
def report(capsys):
    def run(*arguments):
        assert main(["report", "--json", *arguments]) == 0
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def refusal(capsys):
    def run(*arguments):
        assert main(["report", *arguments]) == 2
        return capsys.readouterr().err

    return run


def keep(*rows, state_dir="sandbox-exporter"):
    with closing(SqliteStore.open(state_dir)) as database:
        database.save(Entry(msgspec.convert(row, Record), 4e9) for row in rows)


def lines_of(path):
    with (gzip.open if path.endswith(".gz") else open)(path, "rb") as file:
        return file.read().splitlines()


def test_rollouts_alone_give_the_census_with_their_failures_twin(report):
    write("run.jsonl", [rollout(f"t{task}", sandbox(f"{task}-{turn}")) for task in range(30) for turn in range(4)])
    failed = [rollout(task, unreachable(None)) for task in ["t7"] * 4 + ["t3"] * 6]
    with gzip.open("run_failures.jsonl.gz", "wt") as file:
        file.writelines(json.dumps(row) + "\n" for row in failed)
    for arguments in (["run.jsonl"], ["run_failures.jsonl.gz", "./run.jsonl", "run.jsonl"]):
        oom = report(*arguments)["oom"]
        assert (oom["count"], oom["suspected"], oom["verdict"]) == (10, 10, "clustered")
        assert [(task["task"], task["count"]) for task in oom["tasks"]] == [("t3", 6), ("t7", 4)]
    assert not os.path.exists("sandbox-exporter")


@pytest.mark.parametrize(
    ("observations", "confirmed", "suspected"),
    [
        ([sandbox("a", "oom")], 1, 0),
        ([sandbox("a", "failed", exit_code=137)], 0, 1),
        ([sandbox("a", "failed", exit_code=-9)], 0, 1),
        ([sandbox("a", "failed", exit_code=-1)], 0, 1),
        ([sandbox("a", "failed", exit_code=-1, error_type="timeout")], 0, 0),
        ([sandbox("a", "failed", error_type="SandboxBackendUnreachableError")], 0, 1),
        ([sandbox("a", "timeout", exit_code=137)], 0, 0),
        ([sandbox("a", "sandbox_error", exit_code=137, error_type="TimeoutError")], 0, 0),
        ([sandbox("a", "cancelled", exit_code=137)], 0, 0),
        ([sandbox("a", "sandbox_error", error_type="ImagePullError")], 0, 0),
        ([{"kind": "tool_call", "exit_code": 137}, sandbox("a")], 0, 0),
        ([sandbox("a", "oom"), unreachable("b")], 1, 1),
        ([sandbox("a", "oom"), unreachable("a")], 1, 0),
    ],
)
def test_what_counts_as_an_oom(report, observations, confirmed, suspected):
    oom = report(write("run.jsonl", [rollout("t", *observations)]))["oom"]
    assert (oom["confirmed"], oom["suspected"]) == (confirmed, suspected)


def test_the_task_is_the_first_name_that_a_rollout_has(report):
    names = [{"ng_trajectory": {"task_id": "a"}}, {"task_id": "b"}, {"problem_id": 5}, {"instance_id": "d"}]
    rows = [
        rollout(None, sandbox("s", "oom"), _ng_task_index=0) | {k: v for name in names[skip:] for k, v in name.items()}
        for skip in range(5)
    ]
    assert [task["task"] for task in report(write("run.jsonl", rows))["oom"]["tasks"]] == ["0", "5", "a", "b", "d"]


@pytest.mark.parametrize("source", ["state", "file"])
def test_records_settle_suspicions_and_unrelated_runs_stay_out(report, source):
    rows = [rollout(name, unreachable(name)) for name in ("killed", "fine", "lost", "absent", "reused")]
    write("run.jsonl", [*rows, rollout("quiet", sandbox("quiet")), rollout("by-pod", unreachable("pod-0"))])
    records = [
        record("killed", 2000),
        record("fine"),
        record("lost", reason="Lost"),
        record("reused"),
        record("reused", 2000, uid="again"),
        record("quiet", usage={"oom_kills": 1}),
        record("other-name", 2000, source={"pod": "pod-0"}),
        record("unrelated", 2000, workload="ci"),
    ]
    keep(*records) if source == "state" else write("records.jsonl", records)
    result = report("run.jsonl") if source == "state" else report("records.jsonl", "run.jsonl", "--join-only")
    assert result["runs"] == 7
    assert {task["task"] for task in result["oom"]["tasks"] if task["confirmed"]} == {"killed", "quiet", "by-pod"}
    assert {task["task"] for task in result["oom"]["tasks"] if task["suspected"]} == {"lost", "absent", "reused"}
    assert (result["counts"]["suspicions_cleared"], result["counts"]["ambiguous_ids"]) == (1, 1)


def test_a_rollout_takes_its_cause_from_its_record(report):
    keep(killed("host", "host_memory"), stopped("gone", "preempted"), stopped("failed", "evicted_disk"))
    rows = [rollout("t", sandbox("host", "oom")), rollout("t", unreachable("gone"))]
    result = report(write("run.jsonl", [*rows, rollout("t", sandbox("failed", "failed"))]))
    assert (result["endings"], result["oom"]["elsewhere"]) == ({"oom": 1, "preempted": 1, "evicted_disk": 1}, 1)


def test_a_pod_that_a_rollout_names_is_its_main_container(report):
    pod = {"pod": "pod-0", "container": "main"}
    rows = [record("a", 2000, source=pod), record("b", source=pod | {"container": "proxy", "helper": True})]
    result = report(write("records.jsonl", rows), write("run.jsonl", [rollout("t", unreachable("pod-0"))]))
    assert (result["runs"], result["oom"]["confirmed"], result["counts"]["ambiguous_ids"]) == (1, 1, 0)


def test_a_kill_in_a_pooled_sandbox_is_not_laid_on_every_rollout(report):
    keep(record("pool", usage={"oom_kills": 1}))
    write("run.jsonl", [rollout("a", sandbox("pool")), rollout("b", sandbox("pool", "failed", exit_code=137))])
    assert [(task["task"], task["confirmed"]) for task in report("run.jsonl")["oom"]["tasks"]] == [("b", 1)]


def test_a_pooled_sandbox_is_one_measurement(report):
    keep(record("pool"))
    (workload,) = report(write("run.jsonl", [rollout("t", sandbox("pool"))] * 400))["workloads"]
    assert (workload["memory"]["runs"], workload["resources"]) == (1, {})


def test_deaths_that_left_no_record_still_weigh_on_the_limit(report):
    keep(*(record(str(n)) for n in range(50)))
    write("run.jsonl", [rollout("t", sandbox(str(n)) if n < 50 else unreachable(str(n))) for n in range(60)])
    (workload,) = report("run.jsonl")["workloads"]
    assert (workload["workload"], workload["runs"], workload["memory"]["limit_bytes"]) == ("swe", 60, None)


def test_a_name_that_is_not_text_is_a_bad_line(report):
    keep(record("a"))
    rows = [rollout("\ud83d", sandbox("a", "oom")), rollout("t", sandbox("\ud83d")), rollout("t", sandbox("a"))]
    assert [problem["line"] for problem in report(write("run.jsonl", rows))["problems"]] == [1, 2]


def test_the_state_folder_is_the_default_and_a_run_counts_once(report):
    assert report()["oom"]["count"] == report()["runs"] == 0
    keep(record("a", 2000), record("b"), record("live", phase="running", reason=None))
    write("more.jsonl", [record("a", phase="running", reason=None), record("b"), record("c"), record("c", uid="2")])
    assert (report()["runs"], report()["counts"]["still_running"]) == (2, 1)
    assert report("more.jsonl")["runs"] == 4
    assert report("more.jsonl", "--with-state")["endings"] == {"completed": 3, "oom": 1}


def test_each_owner_gets_its_own_answer(report):
    needs = {"a": 110, "b": 3072}
    keep(
        *(record(f"{owner}{n}", need, limit_mib=None, owner=owner) for owner, need in needs.items() for n in range(30))
    )
    limits = {each["owner"]: each["resources"]["limits"]["memory"] for each in report("--html", "page")["workloads"]}
    assert limits == {"a": "128Mi", "b": "3584Mi"}
    assert all(f"swe (owner {owner})" in Path("page").read_text() for owner in needs)


def test_an_exporter_that_is_down_is_named_in_a_report_on_the_rest(tree, serve, capsys):
    tree.add("jobs/a")
    exporter, down = serve(), f"http://127.0.0.1:{free_port()}"
    tree.oom("jobs/a")
    exporter.ended("a")
    assert main(["report", "--json", "--html", "page", "--url", down, "--url", exporter.url]) == 1
    out, err = capsys.readouterr()
    assert json.loads(out)["oom"]["count"] == 1
    assert all(f"cannot reach {down}" in text for text in (out, err, Path("page").read_text()))
    assert main(["report", "--url", down]) == 2


def test_rollouts_that_reached_no_file_weigh_on_the_limit(report):
    """NeMo Gym writes no row for a rollout that was killed, and lists all that it planned in a file of their own."""
    planned = [{"_ng_task_index": n // 4, "_ng_rollout_index": n % 4} for n in range(60)]
    write("run.jsonl", [rollout("t", sandbox(str(n), peak_memory_mib=100), **planned[n]) for n in range(50)])
    assert report("run.jsonl")["workloads"][0]["memory"]["limit_bytes"] == 112 << 20
    write("run_materialized_inputs.jsonl", planned)
    write("run_failures.jsonl", [planned[50] | {"_ng_failure_class": "agent_run_error"}])
    result = report("run.jsonl")
    assert (result["runs"], result["counts"]["rollouts_without_result"]) == (50, 10)
    assert result["workloads"][0]["memory"]["limit_bytes"] is None


def test_an_id_that_many_rollouts_reuse_is_sorted_out_once(report, monkeypatch):
    keep(*(record(f"slot{n % 4}", uid=str(n), task=f"t{n}") for n in range(400)))
    write("run.jsonl", [rollout(f"t{n}", sandbox(f"slot{n % 4}")) for n in range(400)])
    looked_at, only = [], matches._only
    monkeypatch.setattr(matches, "_only", lambda records: looked_at.extend(records) or only(records))
    assert (report("run.jsonl")["counts"]["joined"], len(looked_at)) == (400, 800)


def test_filters(report):
    old = {"started_at": "2001-01-01T00:00:00Z", "ended_at": "2001-01-01T00:01:00Z"}
    new = {"started_at": "2201-01-01T00:00:00Z", "ended_at": "2201-01-01T00:01:00Z"}
    keep(record("a", **old), record("b", owner="ml", **new), record("c", workload="ci", **new))
    assert [report(*flag)["runs"] for flag in (["--since=7d"], ["--owner=ml"], ["--workload=swe"])] == [2, 1, 2]


def test_a_comparison_gives_an_exit_status(capsys, refusal):
    for name, need in (("old", 300), ("new", 400)):
        write(name, [record(str(n), need + n) for n in range(40)])
    assert main(["report", "new", "--compare", "old", "--html", "page"]) == 1
    rise = "its memory need rose from 319 MiB to 419 MiB"
    assert all(rise in text for text in (capsys.readouterr().out, Path("page").read_text()))
    assert [main(["report", name, "--compare", "new"]) for name in ("old", "new")] == [0, 0]
    assert "it holds no runs" in refusal("new", "--compare", write("empty", []))
    assert "it has ci, and they have swe" in refusal("new", "--compare", write("ci", [record("a", workload="ci")]))


def test_runs_that_were_saved_as_the_baseline_are_not_compared_with_themselves(report, refusal):
    old = [record(f"old{n}", 600 + n) for n in range(40)]
    keep(*old, *(record(f"new{n}", 300 + n) for n in range(30)))
    keep(*old, state_dir="earlier")
    for baseline in (write("old", old), "earlier"):
        result = report("--compare", baseline)
        assert (result["runs"], result["counts"]["in_baseline"], result["comparison"]["better"]) == (30, 40, 1)
    assert "a report, which holds no runs" in refusal("--compare", write("report.json", [result]))


def test_a_node_and_a_risk(report, refusal):
    write("runs", [record(str(n), 500) for n in range(300)])
    fit = report("runs", "--fit", "64, 16Gi", "--risk", "0.5%")["workloads"][0]["fit"]
    assert (fit["risk_pct"], fit["by_cpu"], 16 < fit["sandboxes"] <= 32) == (0.5, 128, True)
    assert "write it like 64,256Gi" in refusal("runs", "--fit", "64")
    assert "add a unit" in refusal("runs", "--fit", "64,256")
    assert "only to --fit" in refusal("runs", "--risk", "1%")


def test_bad_lines_are_named_and_the_rest_is_used(capsys):
    good = [json.dumps(record(name)) for name in "abc"]
    wrong = [record("x", size={"cpu": "lots"}), record("y", started_at="noon"), record("z", size={"cpu": -1})]
    lines = [
        "oops",
        good[0],
        "",
        *map(json.dumps, wrong),
        "[" * 100_000,
        json.dumps(rollout("t")),
        good[1],
        good[2][:40],
    ]
    with open("runs.jsonl", "w") as file:
        file.write("\n".join(lines))
    assert main(["report", "--json", "runs.jsonl"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["runs"] == 2
    assert [line.split(": ")[0] for line in err.splitlines()] == [f"runs.jsonl:{n}" for n in (1, 4, 5, 6, 7, 8, 10)]
    assert err.endswith("runs.jsonl:10: cut off\n")


def test_files_as_python_pandas_and_windows_write_them(report):
    rows = [
        rollout("t", sandbox("a", exit_code=137.0, cpu_time_s=float("nan")), reward=float("nan"), text="\ud83d")
    ] * 2
    with open("run.jsonl", "w", encoding="utf-8-sig", newline="\r\n") as file:
        file.write("\n \n".join(map(json.dumps, rows)))
    result = report("run.jsonl")
    assert (result["oom"]["count"], result["problems"]) == (2, [])


def test_names_that_look_alike_stay_apart_with_a_warning(capsys):
    assert main(["report", "--json", write("runs.jsonl", [record("a"), record("b", workload="SWE ")])]) == 0
    out, err = capsys.readouterr()
    assert len(json.loads(out)["workloads"]) == 2
    assert "'SWE ' and 'swe' look alike" in err


def test_a_timestamp_in_seconds_is_refused(refusal):
    row = {"cpu_count": 1, "cpu_used_pct": 1, "mem_total_mib": 1, "mem_used_mib": 1, "timestamp": 1700000000}
    assert "must be Unix milliseconds" in refusal(write("log.jsonl", [row]))


@pytest.mark.parametrize(("separator", "padding"), [(", ", ""), (",\n", ""), (",\r\n", "\r\n")])
def test_an_array_of_records_is_read(report, separator, padding):
    with open("list.json", "w") as file:
        file.write(f"[{padding}{separator.join(json.dumps(record(name)) for name in 'abc')}{padding}]\n")
    assert (report("list.json")["runs"], report("list.json")["problems"]) == (3, [])


def test_standard_input():
    data = gzip.compress("".join(json.dumps(record(name, 2000)) + "\n" for name in "abc").encode())
    output = subprocess.check_output([sys.executable, "-m", "sandbox_exporter", "report", "--json", "-"], input=data)
    assert json.loads(output)["oom"]["count"] == 3


def test_refusals_name_the_cause(refusal):
    with open("indented.json", "w") as file:
        json.dump(record("a"), file, indent=2)
    assert "indented.json:1: indented JSON" in refusal("indented.json")
    assert "No such file" in refusal("missing.jsonl")
    assert "Is a directory" in refusal(".")
    assert "could mean 0.05% or 5%" in refusal("--kill-share", "0.05")
    assert "from 0.001% to 50%" in refusal("--kill-share", "nan")


def test_the_terminal_shows_a_resources_block_that_is_yaml(capsys):
    assert main(["report", write("runs.jsonl", [record(str(n), 400 + n) for n in range(300)])]) == 0
    text = capsys.readouterr().out
    assert yaml.safe_load(text[text.index("resources:") :].split("\n\n")[0]) == {
        "resources": {"requests": {"cpu": "500m", "memory": "640Mi"}, "limits": {"cpu": "1", "memory": "896Mi"}}
    }


def test_hostile_names_stay_text_and_the_page_fetches_nothing(capsys):
    rows = [record(str(n), 100 * n, workload=HOSTILE, task=HOSTILE) for n in range(30)]
    assert main(["report", write(os.fsdecode(b"<b>\xff.jsonl"), rows), "--html", "page.html"]) == 0
    out = capsys.readouterr().out
    assert "\x1b" not in out
    assert "[bold]" in out
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.handle_data = texts.append
    with open("page.html", encoding="utf-8") as file:
        parser.feed(file.read())
    assert "svg" in tags
    assert not {"script", "b", "link", "src", "href"} & set(tags)
    assert sum(text.startswith("<script>alert(1)</script>") for text in texts) >= 2


def test_rollouts_are_written_out_with_their_usage(report):
    keep(record("a", 300), record("b", 2000, usage={"exact": False}), record("own"))
    extra = {"reward": 0.1, "text": "é\ud83d", "big": 2**70}
    own = sandbox("own", cpu_time_s=1, peak_memory_mib=2, resource_usage_source="theirs")
    write("run.jsonl", [rollout("t", sandbox("a"), **extra), rollout("t", own), rollout("t", sandbox("absent")), "bad"])
    write("run_failures.jsonl", [rollout("t", unreachable("b"))])
    before = lines_of("run.jsonl")
    report("run.jsonl", "--write-rollouts", "out.jsonl.gz")
    first, *rest = lines_of("out.jsonl.gz")
    usage = {"cpu_time_s": 30, "peak_memory_mib": 300, "resource_usage_source": "sandbox-exporter:cgroup2"}
    assert json.loads(first) == rollout("t", sandbox("a", **usage), **extra)
    assert rest == before[1:]
    assert b'"sandbox-exporter:cgroup2:lower-bound"' in lines_of("out_failures.jsonl.gz")[0]
    assert lines_of("run.jsonl") == before


def test_no_output_overwrites_an_input(refusal):
    write("run.jsonl", [rollout("t", sandbox("a"))])
    os.symlink("run.jsonl", "link")
    before = lines_of("run.jsonl")
    for out in ("run.jsonl", ".", "link"):
        assert "overwrites nothing" in refusal("run.jsonl", "--write-rollouts", out)
    assert "would overwrite" in refusal("run.jsonl", "--html", "link")
    assert "would overwrite" in refusal("--html", "run.jsonl")
    assert "would overwrite" in refusal("--html", write("a.ndjson", [record("a")]), write("b.ndjson", [record("b")]))
    assert lines_of("run.jsonl") == before
    assert [main(["report", "a.ndjson", "--html", "page"]) for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(
    ("files", "least_mib"),
    [
        pytest.param(memory(20 * MIB, cache=2970 * MIB, peak=3072 * MIB), 3072, id="the cache may have come later"),
        pytest.param(memory(255 * MIB) | {"memory.swap.current": 240 * MIB, "memory.max": 256 * MIB}, 495, id="swap"),
    ],
)
def test_one_late_check_is_sized_by_the_most_that_it_can_have_needed(tree, report, files, least_mib):
    tree.add("box", files)
    checked = msgspec.to_builtins(sandbox_exporter.check(cgroupfs=str(tree.root), cgroup="box"))
    (workload,) = report(write("runs.jsonl", [checked | {"uid": str(n)} for n in range(300)]))["workloads"]
    assert least_mib * MIB <= workload["memory"]["limit_bytes"] < 1.4 * least_mib * MIB


def test_a_recording_is_one_run_with_its_statistics(report):
    rows = [
        {"cpu_count": 4, "cpu_used_pct": pct, "mem_total_mib": 1000, "mem_used_mib": 10 * pct, "timestamp": 1000 * at}
        for at, pct in enumerate([10, 20, 60])
    ]
    result = report(write("log.jsonl", rows))
    assert result["inputs"][0]["statistics"]["cpu_used_pct"]["mean"] == 30
    (workload,) = result["workloads"]
    assert workload["memory"]["need_bytes"] == {}  # execd's snapshots do not tell need from page cache
    assert (workload["runs"], workload["cpu"]["peak_cores"]["max"]["value"], workload["resources"]) == (1, 2.4, {})
