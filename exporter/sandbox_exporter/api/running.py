"""Runs one command as a sandbox. A supervisor takes over its process's signals and children, so it gets its own."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any, TypedDict, Unpack

import msgspec

from sandbox_exporter.errors import UserError
from sandbox_exporter.model import Record

Path = str | os.PathLike[str]
Stream = int | IO[Any] | None

_GRACE_SECONDS = 2
_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[2:]; from sandbox_exporter.cli.run_for_python import main; "
    "main(int(sys.argv[1]))"
)


class RunOptions(TypedDict, total=False):
    cpu: float | str | None
    memory: int | str | None
    pids: int | None
    timeout: float | str | None
    id: str | None
    owner: str | None
    workload: str | None
    task: str | None
    labels: Mapping[str, str] | None
    env: Mapping[str, str] | None
    cgroup: bool
    thread_caps: bool
    record: Path | None
    state_dir: Path | None
    config_file: Path | None
    node_name: str | None
    hub_url: str | None
    cwd: Path | None
    stdin: Stream
    stdout: Stream
    stderr: Stream


_VALUES = {name: f"--{name}" for name in ("cpu", "memory", "pids", "timeout", "id", "owner", "workload", "task")}
_VALUES |= {"node_name": "--node-name", "hub_url": "--hub.url"}
_PATHS = {"record": "--record", "state_dir": "--state-dir", "config_file": "--config.file"}
_PAIRS = {"labels": "--label", "env": "--env"}
_SWITCHES = {"cgroup": "--no-cgroup", "thread_caps": "--no-thread-caps"}


def run(command: Sequence[Path], **options: Unpack[RunOptions]) -> Record:
    """Gives the final record, however the command ends. Raises UserError where it could not be tried."""
    with _request(command, options) as (file, launch, settings), subprocess.Popen(launch, **settings) as supervisor:
        try:
            supervisor.wait()
        except BaseException:
            supervisor.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                supervisor.wait(_GRACE_SECONDS)
            raise
        finally:
            supervisor.kill()  # its reaper then ends the command
        return _answer(file, supervisor.returncode)


async def run_async(command: Sequence[Path], **options: Unpack[RunOptions]) -> Record:
    """As `run`. Cancelling it ends the command."""
    import asyncio  # slow to import, and the caller already has

    with _request(command, options) as (file, launch, settings):
        supervisor = await asyncio.create_subprocess_exec(*launch, **settings)
        try:
            status = await supervisor.wait()
        except BaseException:
            with contextlib.suppress(ProcessLookupError, TimeoutError):
                supervisor.terminate()
                await asyncio.wait_for(supervisor.wait(), _GRACE_SECONDS)
            raise
        finally:
            if supervisor.returncode is None:
                supervisor.kill()
                await supervisor.wait()
        return _answer(file, status)


@contextlib.contextmanager
def _request(command: Sequence[Path], options: RunOptions) -> Iterator[tuple[IO[bytes], list[str], dict[str, Any]]]:
    """The file that the supervisor answers in, its command, and the settings to start that with."""
    if isinstance(command, str | bytes):
        raise TypeError('give the command as a list, as in ["sh", "-c", "make test"]')
    if unknown := options.keys() - RunOptions.__optional_keys__:
        raise TypeError(f"run has no option {min(unknown)!r}")
    settings: dict[str, Any] = {name: options.get(name) for name in ("cwd", "stdout", "stderr")}
    settings["stdin"] = options.get("stdin", subprocess.DEVNULL)
    if subprocess.PIPE in settings.values():
        raise ValueError("nothing would read from subprocess.PIPE; give an open file")
    arguments = [*_flags(options), "--quiet", "--", *(os.fspath(each) for each in command)]
    if any("\0" in each for each in arguments):
        raise ValueError("an argument or an option has a null character")
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(json.dumps(arguments).encode())
        # With -I and our own path, no module in the command's folder can stand in for one of the supervisor's.
        launch = [sys.executable, "-I", "-c", _PROGRAM, str(file.fileno()), *map(os.path.abspath, sys.path)]
        yield file, launch, settings | {"pass_fds": [file.fileno()]}


def _flags(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if value is None:
            continue
        if name in _VALUES:
            yield f"{_VALUES[name]}={value:f}" if isinstance(value, float) else f"{_VALUES[name]}={value}"
        elif name in _PATHS:
            yield f"{_PATHS[name]}={os.path.abspath(value)}"
        elif name in _PAIRS:
            yield from (f"{_PAIRS[name]}={key}={each}" for key, each in value.items())
        elif name in _SWITCHES and not value:
            yield _SWITCHES[name]


def _answer(file: IO[bytes], status: int) -> Record:
    file.seek(0)
    try:
        answer: Record | str = msgspec.json.decode(file.read(), type=Record | str)
    except msgspec.DecodeError as error:
        raise UserError(f"the run's supervisor ended with status {status}; see `sandboxes list` for it") from error
    if isinstance(answer, str):
        raise UserError(answer)
    return answer
