"""What `run` adds to a command, against the bare command and against starting Python."""

import statistics
import subprocess
import sys
import tempfile
import time

from tests.support.exporter import COMMAND, environment

ROUNDS = 15
CASES = {
    "a trivial command": ["true"],
    "1 GiB of output to a pipe": ["head", "-c", "1G", "/dev/zero"],
    "30 million short lines to a pipe": ["seq", "30000000"],
}


def seconds(command):
    began = time.perf_counter()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as reader:
        subprocess.run(command, stdin=subprocess.DEVNULL, stdout=reader.stdin, env=environment(), check=True)
    return time.perf_counter() - began


def medians(*commands, rounds):
    """In turn, so that a busy spell falls on all of them."""
    times = [[seconds(command) for command in commands] for _ in range(rounds)]
    return map(statistics.median, zip(*times, strict=True))


def main():
    with tempfile.TemporaryDirectory() as state:
        run = [*COMMAND, "run", "--quiet", "--no-cgroup", "--state-dir", state, "--"]
        for name, command in CASES.items():
            rounds = ROUNDS if command == ["true"] else ROUNDS // 3
            bare, supervised, python = medians(command, run + command, [sys.executable, "-c", ""], rounds=rounds)
            print(
                f"{name}: {supervised / bare:.2f} times the bare command's {bare * 1000:.0f} ms; "
                f"it adds {(supervised - bare) / python:.1f} starts of Python"
            )


if __name__ == "__main__":
    main()
