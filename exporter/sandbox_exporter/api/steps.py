"""A step as its harness sees it, whether an exporter or the probe measures it."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import NamedTuple

from sandbox_exporter.api.blocking import result_of
from sandbox_exporter.model import Finding, Kill, Program, Step, Usage

_LONGEST_NAME = 256  # that an exporter takes; a harness may well name a step after its whole command


class MeasuredStep:
    """It is filled in when its block ends. Until then, and where it was not measured, its values are unknown."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.index: int | None = None
        self.result: Step | None = None  # as the sandbox's record has it
        self.problem: str | None = None  # why it was not measured

    @property
    def measured(self) -> bool:
        return self.result is not None

    @property
    def summary(self) -> str:
        """One line for the agent, so it leaves out the problem, which may name the harness's servers."""
        if self.result:
            return self.result.summary
        return "This step was not measured." if self.problem else "This step has not ended."

    @property
    def usage(self) -> Usage:
        return self.result.usage if self.result else Usage(exact=False)

    @property
    def kills(self) -> tuple[Kill, ...]:
        return self.result.kills if self.result else ()

    @property
    def processes(self) -> tuple[Program, ...]:
        return self.result.processes if self.result else ()

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.result.findings if self.result else ()

    def __repr__(self) -> str:
        return f"<MeasuredStep {self.name!r}: {self.problem or self.summary}>"


class Marks(NamedTuple):
    """How to mark the two ends of one step."""

    name: str
    begin: Callable[[str], Awaitable[int]]
    end: Callable[[int], Awaitable[Step]]


@contextlib.asynccontextmanager
async def async_step(marks: Marks) -> AsyncIterator[MeasuredStep]:
    step = await _begin(marks)
    try:
        yield step
    finally:
        await _end(marks, step)


@contextlib.contextmanager
def blocking_step(marks: Marks) -> Iterator[MeasuredStep]:
    step = result_of(_begin(marks))
    try:
        yield step
    finally:
        result_of(_end(marks, step))


async def _begin(marks: Marks) -> MeasuredStep:
    step = MeasuredStep(marks.name)
    with _noting_problem(step):
        step.index = await marks.begin(marks.name[:_LONGEST_NAME].encode(errors="replace").decode() or "unnamed")
    return step


async def _end(marks: Marks, step: MeasuredStep) -> None:
    if step.index is not None:
        with _noting_problem(step):
            step.result = await marks.end(step.index)


@contextlib.contextmanager
def _noting_problem(step: MeasuredStep) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # whatever it is, measuring must not break the rollout
        step.problem = str(error) or type(error).__name__
