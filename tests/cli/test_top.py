import shlex
import signal
import subprocess
import tempfile

import pytest

from tests.support.exporter import COMMAND, cli, environment
from tests.support.tree import MIB, memory
from tests.support.troubles import LIMITED, mixed_fleet
from tools.programs import program
from tools.waiting import eventually, free_port

LIVE = ("calm", "full", "slow", "roomy")


class Terminal:
    """`top` in a tmux of its own, 80 by 24. Afterwards the shell says whether the terminal's modes are as they were."""

    def __init__(self, folder):
        self._tmux = [program("tmux"), "-u", "-f", "/dev/null", "-S", f"{folder}/socket"]

    def tmux(self, *arguments, check=True):
        env = environment({"SHELL": "/bin/sh", "LANG": "C.UTF-8"})
        return subprocess.run([*self._tmux, *arguments], capture_output=True, text=True, env=env, check=check).stdout

    def start(self, *arguments):
        top = shlex.join([*COMMAND, "top", *map(str, arguments)])
        script = f'trap : INT; modes=$(stty -g); {top}; echo "status $? $(test $modes = $(stty -g) && echo restored)"'
        self.tmux("new-session", "-d", "-x", "80", "-y", "24", f"{script}; read line")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def shows(self, *texts):
        def look():
            screen = self.tmux("capture-pane", "-p")
            assert all(text in screen for text in texts), screen
            return screen

        return eventually(look)

    def lists(self, *names):
        def look():
            table = self.shows("SANDBOX").partition("SANDBOX")[2]
            assert tuple(word for word in table.split() if word in LIVE) == names, table
            return True

        eventually(look)


@pytest.fixture
def terminal():
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        started = Terminal(folder)
        yield started
        started.tmux("kill-server", check=False)


def test_against_an_exporter_it_sorts_filters_opens_and_recovers(terminal, tree, serve):
    exporter = serve()
    terminal.start("--url", exporter.url)
    terminal.shows("0 running", "Nothing needs attention", "No sandbox is running")
    mixed_fleet(tree, exporter)
    screen = terminal.shows("4 running, 2 in trouble", "oom_sandbox_killed killed", "s memory_limit", "0.00/0.5")
    (full,) = (line for line in screen.splitlines() if "490Mi/512Mi" in line)
    assert (full.split()[:2], full.split()[-2:]) == (["!", "full"], ["0", "memory_ceiling"])
    terminal.lists("slow", "full", "calm", "roomy")

    terminal.press("s", "s", "s")
    terminal.lists("roomy", "full", "calm", "slow")
    terminal.press("r")
    terminal.lists("slow", "calm", "full", "roomy")
    terminal.press("/", "ceilq", "BSpace", "Enter")
    terminal.lists("full")
    terminal.press("Down", "Enter")
    terminal.shows("490 MiB of 512 MiB", "At its memory limit")
    terminal.press("Escape")
    terminal.lists("full")
    terminal.press("Escape")
    terminal.shows("calm")
    terminal.press("Tab", "Enter")
    terminal.shows("OOMKilled (memory_limit) after", "It ended when the kernel killed it")
    terminal.press("Escape")

    exporter.process.send_signal(signal.SIGSTOP)
    try:
        terminal.shows("Stale since", "no answer")
    finally:
        exporter.process.send_signal(signal.SIGCONT)
    exporter.stop()
    terminal.shows("Stale since", "cannot reach")
    tree.add("jobs/later")
    serve(address=f"127.0.0.1:{exporter.port}")
    terminal.shows("later", "q quit")
    terminal.press("q")
    assert "SANDBOX" not in terminal.shows("status 0 restored")


def test_alone_it_scrolls_resizes_sees_an_end_and_keeps_names_text(terminal, tree):
    for number in range(30):
        tree.add(f"jobs/job-{number:02}")
    tree.add("jobs/\x1b]2;x\x07[b]", LIMITED)
    terminal.start("--path.cgroupfs", tree.root, "--discover", "jobs/*")
    assert "job-29" not in terminal.shows("31 running", "of 31", r"\x1b]2;x\x07[b]")
    assert terminal.tmux("display-message", "-p", "#{pane_title}") != "x\n"
    terminal.press("End")
    terminal.shows("job-29", "to 31 of 31")
    assert "\x1b[7m   job-29" in terminal.tmux("capture-pane", "-pe")
    tree.oom("jobs/job-07")
    terminal.shows("30 running", "OOMKilled")
    terminal.tmux("resize-window", "-x", "20", "-y", "3")
    terminal.shows("q quit")
    terminal.tmux("resize-window", "-x", "130", "-y", "50")
    terminal.shows("WORKLOAD", "job-00", "job-29")
    terminal.press("C-c")
    terminal.shows("status 130 restored")


def test_long_names_can_be_told_apart(terminal, tree):
    for number in range(12):
        tree.add(f"jobs/swe-bench-verified-django__django-110{number:02}.sandbox")
    terminal.start("--path.cgroupfs", tree.root, "--discover", "jobs/*")
    terminal.shows(*(f"110{number:02}" for number in range(12)))


def test_piped_it_prints_one_plain_table_and_writes_nothing(tree, tmp_path):
    tree.add("jobs/full", LIMITED | memory(490 * MIB))
    tree.add("jobs/\x1b[31mred")
    home = tmp_path / "home"
    home.mkdir()
    env = dict.fromkeys(("HOME", "XDG_STATE_HOME", "TMPDIR"), str(home)) | {"FORCE_COLOR": "1"}
    result = cli("top", "--path.cgroupfs", tree.root, "--discover", "jobs/*", env=env, cwd=home)
    assert (result.returncode, result.stderr, [*home.iterdir()]) == (0, "", [])
    assert result.stdout.splitlines() == [
        "SANDBOX      WORKLOAD   CPU  QUOTA  THROT  MEMORY  LIMIT  OOM  FINDINGS",
        "full         jobs      0.00    0.5     0%   490Mi  512Mi    0  memory_ceiling",
        r"\x1b[31mred  jobs      0.00      -     0%   100Mi      -    0  -",
    ]


def test_with_no_selector_it_shows_the_sandbox_that_it_is_in(terminal):
    terminal.start()
    screen = terminal.shows("1 running", "Sandbox", "Throttle")
    assert "running" in screen.partition("State")[2]


def test_flags_choose_the_rows_and_the_token_is_sent(tree, serve):
    token = {"SANDBOX_EXPORTER_TOKEN": "secret"}
    exporter = serve(env=token)
    mixed_fleet(tree, exporter)
    result = cli("top", "--url", exporter.url, "--sort", "Name", "--filter", "_ JOBS", env=token)
    assert [line.split()[0] for line in result.stdout.splitlines()] == ["SANDBOX", "full", "slow"]
    assert "set SANDBOX_EXPORTER_TOKEN" in cli("top", "--url", exporter.url).stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [((), "cannot reach"), (("--discover", "docker"), "not allowed with"), (("--namespace", "a"), "--filter")],
)
def test_a_mistake_gets_one_line(flags, message):
    result = cli("top", "--url", f"127.0.0.1:{free_port()}", *flags)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr
