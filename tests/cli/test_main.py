"""What every command has in common."""

import subprocess

import pytest

from tests.support.exporter import COMMAND, cli, environment


@pytest.mark.parametrize(
    "command",
    ["report", "report --json", "record", "rules", "env", "check", "check --json", "sandboxes list", "--help"],
)
def test_a_full_stdout_is_one_line(command, tmp_path):
    with open("/dev/full", "w") as full:
        options = {"env": environment({"XDG_STATE_HOME": str(tmp_path)}), "text": True, "timeout": 60}
        options["env"].pop("PYTHONUNBUFFERED", None)
        result = subprocess.run([*COMMAND, *command.split()], stdout=full, stderr=subprocess.PIPE, **options)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    assert "No space left on device" in result.stderr


@pytest.mark.parametrize(
    "command",
    [
        "top --url a --url b",
        "report --owner a --owner b",
        "sandboxes delete x --url a --url b",
        "run --cpu 1 --cpu 2 x",
    ],
)
def test_a_flag_that_cannot_be_repeated_says_so(command):
    result = cli(*command.split())
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "cannot be repeated" in result.stderr
