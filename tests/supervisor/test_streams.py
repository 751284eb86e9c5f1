"""`run` on a terminal."""

import fcntl
import os
import select
import shlex
import signal
import subprocess
import termios

import psutil
import pytest

from tests.supervisor import runs
from tests.support.exporter import COMMAND, environment
from tools.waiting import eventually


def take_the_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Tests started with `&` inherit it as ignored.


class Screen:
    def __init__(self, folder, command):
        self.near, self.far = os.openpty()
        termios.tcsetwinsize(self.far, (30, 100))
        self.settings = termios.tcgetattr(self.far)
        self.text = ""
        self.process = subprocess.Popen(
            command,
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.far),
            cwd=folder,
            env=environment(),
            start_new_session=True,
            preexec_fn=take_the_terminal,
        )

    def expect(self, text):
        def shows_it():
            while select.select([self.near], [], [], 0)[0]:
                self.text += os.read(self.near, 4096).decode()
            assert text in self.text
            return True

        eventually(shows_it)

    def type(self, keys):
        os.write(self.near, keys.encode())


@pytest.fixture
def screen(runner):
    screens = []

    def start(script, shell="exec {}"):
        line = shell.format(shlex.join([*COMMAND, *runner.arguments(script, "--timeout", "100s")]))
        screens.append(Screen(runner.folder, ["bash", "-c", line]))
        return screens[-1]

    yield start
    for each in screens:
        each.process.kill()
        each.process.wait()
        os.close(each.near), os.close(each.far)


def test_an_interactive_command_has_a_terminal_and_its_output_is_kept(runner, screen):
    shown = screen("test -t 1 && stty size; read name </dev/tty; echo hello $name; read _; stty size")
    shown.expect("30 100\r\n")
    shown.type("you\r")
    shown.expect("hello you\r\n")
    termios.tcsetwinsize(shown.far, (40, 120))
    inner = psutil.Process(shown.process.pid).children(recursive=True)[-1].terminal()
    eventually(lambda: subprocess.check_output(["stty", "-F", inner, "size"]) == b"40 120\n")
    shown.type("\r")
    shown.expect("Exited 0")
    assert shown.process.wait(60) == 0
    assert termios.tcgetattr(shown.far) == shown.settings
    assert runner.sandboxes("logs", runner.last().id).stdout == "30 100\nyou\nhello you\n\n40 120\n"


@pytest.mark.parametrize("redirection", ["", ">/dev/null"])
def test_ctrl_c_ends_the_command_and_the_shells_loop(runner, screen, redirection):
    shown = screen("echo ready >&2; exec sleep 600", f"for each in 1 2; do {{}} {redirection}; done")
    shown.expect("ready")
    shown.type("\x03")
    assert shown.process.wait(60) == -signal.SIGINT
    assert [record.reason for record in runs.stored(runner.state)] == ["Terminated"]


def test_ctrl_c_that_ends_the_command_before_the_supervisor_wakes(runner, screen):
    shown = screen("echo ready >&2; exec sleep 600", "exec {} >/dev/null")
    shown.expect("ready")
    supervisor = psutil.Process(shown.process.pid)
    supervisor.suspend()
    shown.type("\x03")
    eventually(lambda: len(supervisor.children(recursive=True)) == 1)  # only the reaper is left
    supervisor.resume()
    assert shown.process.wait(60) == -signal.SIGINT
    assert runner.last().reason == "Terminated"


def test_a_command_in_a_pipeline_can_still_prompt(screen):
    shown = screen("read name </dev/tty; echo hello $name", "{} | tr a-z A-Z")
    shown.type("you\r")
    shown.expect("HELLO YOU")


def test_runs_that_share_a_terminal_leave_it_as_it_was(screen):
    shown = screen("sleep 0.5", "for each in 1 2 3; do {} <&1 & sleep 0.2; done; wait")
    assert shown.process.wait(60) == 0
    shown.expect("Exited 0")
    assert termios.tcgetattr(shown.far) == shown.settings
