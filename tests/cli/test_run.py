"""`run` as a user meets it, with no cgroup. Limits are tested in tests/kernel/."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from datetime import datetime, timedelta

import psutil
import pytest

from sandbox_exporter.units import MIB
from tests.supervisor import runs
from tests.supervisor.runs import until
from tests.support.exporter import cli
from tools.waiting import eventually

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def test_input_output_and_the_exit_code_pass_through(runner):
    flags = ("--owner", "ml", "--workload", "swe", "--task", "t-1", "--record", "runs.jsonl")
    done = runner.run("cat; echo oops >&2; exit 3", *flags, input="in\n")
    assert (done.returncode, done.stdout) == (3, "in\n")
    assert re.fullmatch(r"oops\nsandbox-exporter: sbx-[0-9a-f]{16} Exited 3 after .*\n", done.stderr)
    (line,) = runs.lines(runner.folder / "runs.jsonl")
    assert line == json.loads(runner.sandboxes("get", "--json", line["id"]).stdout)
    expected = {"owner": "ml", "workload": "swe", "task": "t-1", "phase": "terminated", "exit_code": 3}
    assert expected.items() <= line.items()
    assert (line["reason_source"], line["usage"]["source"]) == ("supervisor", "psutil")


@pytest.mark.parametrize(
    ("script", "flags", "expected"),
    [
        (["no-such-program"], (), (127, "Failed", None)),
        (["/dev/null"], (), (126, "Failed", None)),
        ("kill -SEGV $$", (), (139, "Exited", 139)),
        ("exit 124", ("--timeout", "1h"), (124, "Exited", 124)),
        ("trap '' TERM; sleep 600", ("--timeout", "200ms"), (124, "Timeout", None)),
    ],
)
def test_each_way_to_end(runner, script, flags, expected):
    code = runner.run(script, *flags).returncode
    assert (code, runner.last().reason, runner.last().exit_code) == expected


def test_a_stray_in_another_session_ends_with_the_main_process(runner):
    process = runner.start(f"(setsid sh -c 'sleep 600 & echo $! >stray; wait' &); {until('go')}")
    stray = runs.process_in(runner.folder / "stray")
    (runner.folder / "go").touch()
    assert process.wait(60) == 0
    assert runs.has_gone(stray)


@pytest.mark.parametrize(
    ("trap", "expected"), [("", (143, "Terminated", None)), ("trap 'exit 5' TERM;", (5, "Exited", 5))]
)
def test_a_signal_passes_through(runner, trap, expected):
    process = runner.start(f"{trap} echo $$ >main; {until('never')}")
    runs.process_in(runner.folder / "main")
    process.terminate()
    assert (process.wait(60), runner.last().reason, runner.last().exit_code) == expected


def test_the_command_gets_the_callers_signal_settings(runner):
    script = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
    options = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)}
    assert runner.run(script, **options).stdout == subprocess.check_output(script, text=True, **options)


def test_a_reader_that_leaves_ends_the_writer(runner):
    process = runner.start(["yes"], stdout=subprocess.PIPE)
    assert process.stdout.readline() == b"y\n"
    process.stdout.close()
    assert process.wait(60) == 128 + signal.SIGPIPE


def test_a_reader_that_stalls_holds_up_neither_the_time_limit_nor_the_record(runner):
    process = runner.start(["seq", "100000000"], "--timeout", "1s", stdout=subprocess.PIPE)
    eventually(lambda: runs.stored(runner.state) and runner.last().reason == "Timeout")
    output = process.stdout.read().decode()
    assert process.wait(60) == 124
    assert output.startswith("1\n2\n")
    assert runner.sandboxes("logs", runner.last().id).stdout == output


def test_the_time_limit_holds_while_the_supervisor_is_stopped(runner):
    process = runner.start("echo $$ >main; exec sleep 600", "--timeout", "3s")
    main = runs.process_in(runner.folder / "main")
    process.send_signal(signal.SIGSTOP)
    eventually(lambda: runs.has_gone(main))
    process.send_signal(signal.SIGCONT)
    assert process.wait(60) == 124


def test_a_killed_supervisor_leaves_a_lost_record_its_output_and_no_process(runner):
    process = runner.start("echo last words; setsid sleep 600 & echo $! >stray; wait", stdout=subprocess.PIPE)
    stray, sandbox_id = runs.process_in(runner.folder / "stray"), runs.running(runner.state).id
    process.stdout.readline()
    os.killpg(process.pid, signal.SIGKILL)
    record = json.loads(runner.sandboxes("wait", "--json", sandbox_id).stdout)
    assert (record["reason"], record["exit_code"], record["usage"]["exact"]) == ("Lost", None, False)
    assert runs.has_gone(stray)
    assert runner.sandboxes("logs", sandbox_id).stdout == "last words\n"
    assert not list(runner.state.glob("*/sbx-*"))


def kill_with_its_reaper(process, reaper):
    reaper.suspend()
    process.kill()
    process.wait()
    reaper.kill()
    eventually(lambda: runs.has_gone(reaper))


@pytest.mark.parametrize("trouble", [None, "a broken state folder", "the reaper is killed too"])
def test_a_killed_supervisor_leaves_one_lost_line_with_the_last_values(runner, trouble):
    if trouble == "a broken state folder":
        runner.state.touch()
    program = """
import os, time
held = b"x" * (60 << 20)
time.sleep(1)
print(os.getppid(), flush=True)
time.sleep(600)"""
    process = runner.start([sys.executable, "-c", program], "--record", "runs.jsonl", stdout=subprocess.PIPE)
    reaper = psutil.Process(int(process.stdout.readline()))
    if trouble == "the reaper is killed too":
        kill_with_its_reaper(process, reaper)
        sweeps = [runs.forked("sandboxes", "list", "--state-dir", runner.state, "--json") for _ in range(5)]
        assert list(map(runs.exit_code, sweeps)) == [0] * 5
    else:
        process.kill()
        eventually(lambda: runs.has_gone(reaper))
    (line,) = runs.lines(runner.folder / "runs.jsonl")
    assert (line["phase"], line["reason"], line["usage"]["exact"]) == ("terminated", "Lost", False)
    assert line["usage"]["memory_peak_bytes"] > 60 * MIB
    assert datetime.fromisoformat(line["ended_at"]) - datetime.fromisoformat(line["started_at"]) > timedelta(
        seconds=0.3
    )
    runner.sandboxes("list")
    assert runs.lines(runner.folder / "runs.jsonl") == [line]
    assert not list(runner.state.glob("*/sbx-*"))


def test_a_supervisor_that_is_killed_after_its_line_gets_no_second(runner):
    flags = ("--timeout", "300ms", "--record", "runs.jsonl")
    process = runner.start("echo $PPID >reaper; exec yes", *flags, stdout=subprocess.PIPE)  # which nobody reads
    reaper = runs.process_in(runner.folder / "reaper")
    eventually(lambda: runs.lines(runner.folder / "runs.jsonl"))
    process.kill()
    eventually(lambda: runs.has_gone(reaper))
    runner.sandboxes("list")
    assert [line["reason"] for line in runs.lines(runner.folder / "runs.jsonl")] == ["Timeout"]


def test_the_sweep_ends_what_outlives_both_supervisor_and_reaper_and_nothing_else(runner):
    process = runner.start("setsid sleep 600 & echo $! >stray; wait")
    runner.start("echo $$ >neighbour; exec sleep 600")
    stray, neighbour = (runs.process_in(runner.folder / name) for name in ("stray", "neighbour"))
    kill_with_its_reaper(process, stray.parent().parent())
    assert not runs.has_gone(stray)
    runner.sandboxes("list")
    eventually(lambda: runs.has_gone(stray))
    assert not runs.has_gone(neighbour)


def test_a_killed_reaper_leaves_no_process(runner):
    process = runner.start("setsid sleep 600 & echo $! >stray; wait")
    stray = runs.process_in(runner.folder / "stray")
    stray.parent().parent().kill()
    assert (process.wait(60), runner.last().reason) == (137, "Lost")
    assert runs.has_gone(stray)


def test_use_is_the_trees_and_a_shared_page_counts_once(runner):
    program = """
import os, time
held = b"x" * (80 << 20)
children = [os.fork() or (time.sleep(1.5), os._exit(0)) for _ in range(3)]
while time.process_time() < 0.5: pass
for child in children: os.waitpid(child, 0)
print(sum(os.times()[:4]))"""
    done = runner.run([sys.executable, "-c", program])
    usage = runner.last().usage
    assert usage.cpu_seconds == pytest.approx(float(done.stdout), abs=0.3)
    assert usage.memory_peak_sampled and 80 * MIB < usage.memory_peak_bytes < 200 * MIB
    assert usage.oom_kills is None


def test_children_that_nobody_waits_for_still_count(runner):
    program = """
import os, signal, time
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
for _ in range(3):
    if not os.fork():
        while time.process_time() < 0.3: pass
        time.sleep(0.6)
        os._exit(0)
    try: os.wait()
    except ChildProcessError: pass"""
    runner.run([sys.executable, "-c", program])
    assert 0.8 < runner.last().usage.cpu_seconds < 1.4


def test_no_value_and_no_argument_is_stored_and_our_tokens_stay_out(runner):
    script = 'test "$KEY" = secret=1 && test -z "$SANDBOX_EXPORTER_ADMIN_TOKEN" && echo $SANDBOX_RUN_ID # secret'
    flags = ("--env", "KEY=secret=1", "--record", "runs.jsonl")
    done = runner.run(script, *flags, env={"SANDBOX_EXPORTER_ADMIN_TOKEN": "secret"})
    assert done.stdout == f"{runner.last().id}\n"
    runner.run(["secret-program"], *flags)
    assert not [path for path in runner.folder.rglob("*") if path.is_file() and b"secret" in path.read_bytes()]


def test_a_token_reaches_the_command_only_on_purpose(runner):
    tokens = ("SANDBOX_EXPORTER_TOKEN", "SANDBOX_EXPORTER_ADMIN_TOKEN", "EXECD_ACCESS_TOKEN")
    env = {f"{name}{form}": "inherited" for name in tokens for form in ("", "_FILE")}
    assert "=inherited" not in runner.run(["env"], env=env).stdout
    assert runner.run("echo $EXECD_ACCESS_TOKEN", "-e", "EXECD_ACCESS_TOKEN=given", env=env).stdout == "given\n"


def test_threads_are_capped_at_the_cpus_that_it_may_use(runner):
    if os.sysconf("SC_NPROCESSORS_ONLN") < 2:
        pytest.skip("needs two CPUs")
    options = {"preexec_fn": lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])}
    script, env = "echo $GOMAXPROCS,$OMP_NUM_THREADS", {"GOMAXPROCS": ""}
    assert runner.run(script, "-e", "OMP_NUM_THREADS=7", env=env, **options).stdout == "1,7\n"
    assert runner.run(script, "--no-thread-caps", env=env, **options).stdout.startswith(",")


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--cpu", "1", "--pids", "5"), "cannot enforce --cpu and --pids"),
        (("--memory", "1G"), "cannot enforce --memory"),
        (("--memory", "512"), "could mean bytes"),
        (("--cpu", "1m"), "is not from 0.01"),
        (("--pids", "0"), "not a whole number from 1"),
        (("--env", "1A=hunter2"), "is not NAME=VALUE"),
        (("--env", "hunter2"), "is not NAME=VALUE"),
        (("--env", "HOME=hunter2"), "reserved"),
        (("--owner", " "), "1 to 253"),
        (("--record", "missing/runs.jsonl"), "cannot write to"),
    ],
)
def test_what_it_cannot_do_is_refused_before_the_command_runs(runner, flags, said):
    done = runner.run("echo ran", *flags)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert said in done.stderr and "hunter2" not in done.stderr
    assert runs.stored(runner.state) == [] and not list(runner.state.glob("*/sbx-*"))


def test_a_missing_command_is_explained():
    assert "there is no command to run" in cli("run", "--").stderr


@pytest.mark.parametrize("damage", ["a file in its place", "a corrupt database"])
def test_a_broken_state_folder_loses_neither_output_nor_line(runner, damage):
    if damage == "a corrupt database":
        runner.state.mkdir()
    (runner.state / "records.db" if runner.state.exists() else runner.state).write_text("junk" * 100)
    done = runner.run("echo out; exit 4", "--record", "runs.jsonl")
    assert (done.returncode, done.stdout) == (4, "out\n")
    (line,) = runs.lines(runner.folder / "runs.jsonl")
    assert line["exit_code"] == 4
    if damage == "a corrupt database":
        assert [each.read_text() for each in runner.state.glob("records.db.corrupt-*")] == ["junk" * 100]
        assert "was corrupt" in done.stderr
        assert json.loads(runner.sandboxes("get", "--json", line["id"]).stdout) == line
    else:
        assert "cannot keep the record" in done.stderr
        assert runner.run("echo out", "--detach").returncode == 2


def test_a_line_that_cannot_be_written_is_printed(runner):
    done = runner.run("exit 4", "--record", "/dev/full", "--quiet")
    assert done.returncode == json.loads(done.stderr.partition("The record is: ")[2])["exit_code"] == 4


def test_output_that_cannot_be_written_is_a_failure_and_is_kept(runner):
    with open("/dev/full", "w") as full:
        process = runner.start("echo out", stdout=full, stderr=subprocess.PIPE)
    assert b"cannot write the command's output" in process.stderr.read()
    assert process.wait(60) == 1
    assert runner.sandboxes("logs", runner.last().id).stdout == "out\n"


def test_python_adds_nothing_to_the_environment(runner):
    assert runner.run("echo $LC_CTYPE", env={"LC_ALL": "", "LC_CTYPE": "C"}).stdout == "C\n"


def test_detaching(runner):
    done = runner.run(f"{until('go')}; echo late", "--detach", "--timeout", "90s")
    sandbox_id = done.stdout.strip()
    assert (done.returncode, runner.last().id, runner.last().phase) == (0, sandbox_id, "running")
    (runner.folder / "go").touch()
    assert runner.sandboxes("logs", "--follow", sandbox_id).stdout == "late\n"
    assert runner.run(["no-such-program"], "--detach").returncode == 127


def test_an_id_that_cannot_be_printed_goes_to_stderr(runner):
    with open("/dev/full", "w") as full:
        process = runner.start("true", "--detach", stdout=full, stderr=subprocess.PIPE, text=True)
    (line,) = process.stderr.readlines()
    assert process.wait(60) == 1
    assert line.endswith(f"No space left on device; the id is {runner.last().id}\n")
    eventually(lambda: runner.last().exit_code == 0)


def test_a_quota_holds_when_fifty_start_at_once(runner):
    config = runner.folder / "config.yaml"
    config.write_text("quotas: {ml: {sandboxes: 7}}")
    flags = ("--config.file", config, "--timeout", "100s", "--owner")
    arguments = runner.arguments(until(runner.folder / "go"), *flags, "ml")
    pids = [runs.forked(*arguments, output=runner.folder / "said") for _ in range(50)]
    try:
        eventually(lambda: (runner.folder / "said").read_text().count("would make it 8 at once") == 43, 60)
        assert runner.run("true", *flags, "other").returncode == 0
    finally:
        (runner.folder / "go").touch()
        codes = sorted(map(runs.exit_code, pids))
    assert codes == [0] * 7 + [2] * 43
    assert runner.run("true", *flags, "ml").returncode == 0
    assert [record.exit_code for record in runs.stored(runner.state)] == [0] * 9


def test_with_no_cgroup_only_a_single_process_has_a_bounded_need(runner):
    spike = [sys.executable, "-c", "b'x' * (200 << 20)"]
    runner.run(spike)
    assert 200 << 20 < runner.last().usage.memory_need_at_most_bytes < 250 << 20
    runner.run(f"{shlex.join(spike)}; true")
    assert runner.last().usage.memory_need_at_most_bytes is None
