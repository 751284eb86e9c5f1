"""Measures a sandbox in which a harness can only run commands."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from functools import partial
from typing import Any, TypedDict, Unpack

from msgspec.structs import replace

from sandbox_exporter.api.blocking import result_of
from sandbox_exporter.api.steps import Marks, MeasuredStep, async_step, blocking_step
from sandbox_exporter.config import Config, Thresholds
from sandbox_exporter.errors import UserError
from sandbox_exporter.model import Identity, Record, Step
from sandbox_exporter.probe.sandbox import ProbedSandbox
from sandbox_exporter.probe.script import script


class ProbeOptions(TypedDict, total=False):
    id: str
    owner: str
    workload: str
    task: str | None
    labels: Mapping[str, str]
    machine: bool
    thresholds: Thresholds


class _Probing:
    """What both kinds of probe do. One reading is taken at a time, so that none overtakes another."""

    def __init__(
        self,
        execute: Callable[[str], Awaitable[object]],
        in_turn: Callable[[], AbstractAsyncContextManager[object]],
        options: ProbeOptions,
    ) -> None:
        if unknown := options.keys() - ProbeOptions.__optional_keys__:
            raise TypeError(f"a probe has no option {min(unknown)!r}")
        self._execute = partial(execute, script(machine=options.get("machine", False)))
        self._in_turn = in_turn
        identity = Identity(
            id=options.get("id", ""), owner=options.get("owner", "default"), workload=options.get("workload", "default")
        )
        self._sandbox = ProbedSandbox(identity, Config(thresholds=options.get("thresholds") or Thresholds()))
        self._final: Record | None = None
        self._revision = 0
        self._notes: dict[str, Any] = {"labels": {}}
        self.annotate(None, options.get("task"), options.get("labels"))

    def annotate(self, outcome: str | None, task: str | None, labels: Mapping[str, str] | None) -> None:
        given = {"outcome": outcome, "task": task, "labels": {**self._notes["labels"], **(labels or {})}}
        self._notes |= {name: value for name, value in given.items() if value is not None}

    def marks(self, name: str) -> Marks:
        return Marks(name, self._begin_step, self._end_step)

    async def record(self) -> Record:
        async with self._in_turn():
            if self._final is None:
                await self._read_if_it_answers()
            return self._annotated(self._final or self._sandbox.record())

    async def end(self, exit_code: int | None, oom_killed: bool) -> Record:
        async with self._in_turn():
            if self._final is None:
                await self._read_if_it_answers()
                self._final = self._sandbox.end(exit_code, oom_killed=oom_killed)
            return self._annotated(self._final)

    async def _begin_step(self, name: str) -> int:
        async with self._in_turn():
            await self._read()
            return self._sandbox.begin_step(name)

    async def _end_step(self, index: int) -> Step:
        async with self._in_turn():
            try:
                await self._read()
            except BaseException:
                self._sandbox.end_step_later(index)
                raise
            return self._sandbox.end_step(index)

    async def _read_if_it_answers(self) -> None:
        try:
            await self._read()
        except UserError:
            if not self._sandbox.has_answered:
                raise

    async def _read(self) -> None:
        if self._final:
            raise UserError("this probe has been ended; make a new one for another sandbox")
        try:
            self._sandbox.observe(await self._printed())
        except UserError:
            self._sandbox.note_silence()
            raise

    async def _printed(self) -> str | bytes:
        try:
            printed = await self._execute()
        except Exception as error:  # the harness's own, as when the sandbox has died
            said = str(error).replace(repr(self._execute.args[0])[1:-1], "...")
            raise UserError(f"the probe could not be run: {type(error).__name__} {said}".strip()) from error
        if not isinstance(printed, str | bytes):
            raise UserError(f"`execute` gave a {type(printed).__name__}; make it give the script's standard output")
        return printed

    def _annotated(self, record: Record) -> Record:
        self._revision += 1  # so that a hub keeps the later of two
        return replace(record, revision=self._revision, **self._notes)


class Probe:
    """`execute(script)` runs a POSIX shell script in the sandbox, and gives what it printed. Give it a timeout."""

    def __init__(self, execute: Callable[[str], str | bytes], **options: Unpack[ProbeOptions]) -> None:
        lock = threading.Lock()

        async def call(text: str) -> object:
            return execute(text)

        @contextlib.asynccontextmanager
        async def in_turn() -> AsyncIterator[None]:
            with lock:
                yield

        self._probing = _Probing(call, in_turn, options)

    def step(self, name: str) -> AbstractContextManager[MeasuredStep]:
        """Takes a reading at each end of a `with` block. It raises nothing of its own."""
        return blocking_step(self._probing.marks(name))

    def annotate(
        self, *, outcome: str | None = None, task: str | None = None, labels: Mapping[str, str] | None = None
    ) -> None:
        self._probing.annotate(outcome, task, labels)

    def record(self) -> Record:
        """From a fresh reading. A sandbox that no longer answers is `Lost`, with its last numbers."""
        return result_of(self._probing.record())

    def end(self, *, exit_code: int | None = None, oom_killed: bool = False) -> Record:
        """The final record. Call it before the teardown, or after a death with what the provider said of that."""
        return result_of(self._probing.end(exit_code, oom_killed))


class AsyncProbe:
    """As `Probe`, for an `execute` that is awaited. A reading is given up after `timeout` seconds."""

    def __init__(
        self, execute: Callable[[str], Awaitable[str | bytes]], *, timeout: float = 30, **options: Unpack[ProbeOptions]
    ) -> None:
        lock = asyncio.Lock()
        self._probing = _Probing(lambda text: asyncio.wait_for(execute(text), timeout), lambda: lock, options)

    def step(self, name: str) -> AbstractAsyncContextManager[MeasuredStep]:
        return async_step(self._probing.marks(name))

    def annotate(
        self, *, outcome: str | None = None, task: str | None = None, labels: Mapping[str, str] | None = None
    ) -> None:
        self._probing.annotate(outcome, task, labels)

    async def record(self) -> Record:
        return await self._probing.record()

    async def end(self, *, exit_code: int | None = None, oom_killed: bool = False) -> Record:
        return await self._probing.end(exit_code, oom_killed)
