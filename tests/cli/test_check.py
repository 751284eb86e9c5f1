import json
import socket
import subprocess

import pytest

from sandbox_exporter.cli.main import COMMANDS
from tests.support.exporter import COMMAND, cli
from tests.support.tree import MIB, cpu_stat


@pytest.fixture
def on_box(tree):
    return lambda *arguments, **options: cli(*arguments, "--path.cgroupfs", tree.root, "--cgroup", "box", **options)


def test_check_for_a_person(tree, on_box):
    tree.add("box", {"cpu.max": "50000 100000", "memory.max": 512 * MIB, "cpu.stat": cpu_stat(9, throttled=1)})
    result = on_box("check")
    assert result.returncode == 0
    for text in ("limit 0.5 CPU", "limit 512 MiB", "using 100 MiB", "cgroup2", "cpu_throttled: Throttled 10%"):
        assert text in result.stdout
    assert [on_box("check", "--fail-on", *level).returncode for level in ([], ["critical"])] == [1, 0]


def test_a_name_cannot_drive_the_terminal(tree):
    tree.add("\x1b[2J[red]x")
    output = cli("check", "--path.cgroupfs", tree.root, "--cgroup", "\x1b[2J[red]x").stdout
    assert r"\x1b[2J[red]x" in output
    assert "\x1b" not in output
    assert " \n" not in output


def test_a_name_that_the_locale_lacks(tree):
    tree.add("caf\u00e9")
    ascii_only = {"PYTHONIOENCODING": "ascii"}
    assert r"caf\xe9" in cli("check", "--path.cgroupfs", tree.root, "--cgroup", "caf\u00e9", env=ascii_only).stdout


def test_json_is_utf_8_with_no_raw_controls(tree):
    tree.add(name := "caf\u00e9\x9b")
    output = cli(
        "check", "--json", "--path.cgroupfs", tree.root, "--cgroup", name, env={"PYTHONIOENCODING": "ascii"}
    ).stdout
    assert (json.loads(output)["id"], "\x9b" in output) == (name, False)


def test_a_closed_stdout():
    assert subprocess.run(["sh", "-c", '"$@" >&-', "sh", *COMMAND, "check", "--json"]).returncode == 0


@pytest.mark.parametrize(("quota", "expected"), [("50000", "1 7"), ("390000", "3 7"), ("max", "7")])
def test_env_caps_threads_and_keeps_the_users_values(tree, on_box, quota, expected):
    tree.add("box", {"cpu.max": f"{quota} 100000"})
    exports = on_box("env", env={"GOMAXPROCS": "7", "OMP_NUM_THREADS": ""}).stdout
    script = f"{exports}\necho $OMP_NUM_THREADS $GOMAXPROCS"
    assert subprocess.check_output(["/bin/sh", "-c", script], env={"GOMAXPROCS": "7"}, text=True) == f"{expected}\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check --path.cgroupfs {root} --cgroup absent", "no cgroup at"),
        ("serve --path.cgroupfs {root} --cgroup absent", "no cgroup at"),
        ("check --path.cgroupfs {root} --cgroup ../..", "leads out of"),
        ("serve --path.cgroupfs {root} --cgroup broken", "cannot read cpu.stat, memory.current"),
        ("check --pid 99999999", "live process"),
        ("check --cgroup a --pid 1", "not allowed with"),
        ("check --config.file {root}/absent.yaml", "No such file"),
        ("serve --web.listen-address 127.0.0.1:{port}", "the port is in use"),
        ("serve --web.listen-address 44772", "HOST:PORT"),
        ("serve --path.cgroupfs {root}/absent --discover *", "--path.cgroupfs"),
        ("serve --path.cgroupfs {root} --discover a/**", "glob"),
        ("serve --pod-uid 1", "--discover kubernetes"),
        ("frobnicate", "invalid choice"),
    ],
)
def test_errors_are_one_line(tree, tmp_path, arguments, message):
    tree.add("broken", {"memory.current": "?", "cpu.stat": "?"})
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = arguments.format(root=tree.root, port=taken.getsockname()[1]).split()
        result = cli(*arguments, env={"XDG_STATE_HOME": str(tmp_path)})
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_each_help_has_an_example(command):
    assert f"sandbox-exporter {command}" in cli(command, "--help").stdout.partition("example:")[2]
