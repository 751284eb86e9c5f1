"""Steps, over HTTP."""

import pytest

from sandbox_exporter.fleet.steps import MOST_ENDED, MOST_OPEN
from tests.support.tree import MIB, cpu_stat, memory, memory_events

JSON = {"Content-Type": "application/json"}


def post(exporter, tail, body, sandbox="job"):
    return exporter.request(f"/v1/sandboxes/{sandbox}/{tail}", method="POST", body=body, headers=JSON)


def begin(exporter, name="a step", **options):
    return post(exporter, "steps", {"name": name}, **options).json()["index"]


def end(exporter, index, **options):
    return post(exporter, f"steps/{index}/end", {}, **options).json()


@pytest.fixture
def job(tree):
    tree.add("jobs/job", {"memory.max": 512 * MIB})
    return lambda files: tree.write("jobs/job", files)


def test_each_step_has_its_own_use_and_kills_and_they_may_overlap(job, serve):
    exporter = serve()
    outer, first = begin(exporter, "all"), begin(exporter, "build")
    job({"cpu.stat": cpu_stat(5), **memory(100 * MIB, peak=300 * MIB)})
    built = end(exporter, first)
    job({"cpu.stat": cpu_stat(6)})
    second = begin(exporter, "test")
    job({"cpu.stat": cpu_stat(13), **memory(100 * MIB, peak=512 * MIB), "memory.events": memory_events(kills=1)})
    tested, third = end(exporter, second), end(exporter, begin(exporter))

    assert [(each["usage"]["cpu_seconds"], each["usage"]["oom_kills"]) for each in (built, tested, third)] == [
        (3, 0),
        (7, 1),
        (0, 0),
    ]
    assert (built["usage"]["memory_peak_bytes"], built["findings"], third["findings"]) == (300 * MIB, [], [])
    assert "3 s of CPU time and 300 MiB of memory" in built["summary"]
    assert tested["summary"] == "A process was killed for lack of memory, under a limit of 512 MiB."
    assert (end(exporter, outer)["usage"]["cpu_seconds"], end(exporter, second)) == (11, tested)
    assert [kill["step"] for kill in exporter.record("job")["kills"]] == [second]


def test_a_step_ends_with_its_sandbox(job, tree, serve):
    exporter = serve()
    index = begin(exporter)
    tree.oom("jobs/job")
    step = end(exporter, index)
    assert step["summary"].endswith("The sandbox died with it.")
    assert exporter.record("job")["steps"] == [step]
    assert post(exporter, "steps", {"name": "too late"}).status == 410


def test_steps_survive_a_restart(job, serve, tmp_path):
    first = serve(state_dir=tmp_path / "state")
    ended, index = end(first, begin(first)), begin(first, "across")
    first.stop()
    job({"cpu.stat": cpu_stat(9), "memory.events": memory_events(kills=1)})
    second = serve(state_dir=tmp_path / "state")
    step = end(second, index)
    assert (step["name"], step["usage"]["cpu_seconds"], [kill["step"] for kill in step["kills"]]) == (
        "across",
        7,
        [index],
    )
    assert (second.record("job")["steps"], begin(second)) == ([ended, step], index + 1)


def test_past_the_cap_the_steps_in_trouble_are_kept(job, serve):
    exporter = serve()
    index = begin(exporter)
    job({"memory.events": memory_events(kills=1)})
    end(exporter, index)
    for _ in range(MOST_ENDED + 2):
        end(exporter, begin(exporter))
    assert [step["index"] for step in exporter.record("job")["steps"]] == [1, *range(5, MOST_ENDED + 4)]
    assert [post(exporter, "steps", {"name": "open"}).status for _ in range(MOST_OPEN + 1)] == [200] * MOST_OPEN + [409]


def test_bad_requests_change_nothing(job, serve):
    exporter = serve()
    for body in ({}, {"name": ""}, {"name": 1}, {"name": "x" * 300}, {"name": "a", "colour": "red"}, b"{"):
        assert post(exporter, "steps", body).status == 400
    assert {post(exporter, f"steps/{index}/end", {}).status for index in ("1", "0", "-1", "x", "9" * 30)} == {404}
    assert post(exporter, "steps", {"name": "a"}, sandbox="absent").status == 404
    assert exporter.record("job")["steps"] == []


def test_a_run_has_steps_too(serve, runner):
    exporter = serve(state_dir=runner.state)
    run_id = runner.run("sleep 30", "--detach").stdout.strip()
    exporter.running(run_id)
    index = begin(exporter, sandbox=run_id)
    assert end(exporter, index, sandbox=run_id)["ended_at"]
    runner.sandboxes("terminate", run_id)
    assert [step["index"] for step in exporter.ended(run_id)["steps"]] == [index]
    assert [len(record["steps"]) for record in exporter.records()] == [1]
