"""Begins and ends a harness's steps, each at a fresh reading."""

import asyncio

from sandbox_exporter.analysis import kills
from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.fleet.steps import FEW, MOST_OPEN
from sandbox_exporter.model import Step
from sandbox_exporter.model.events import StepBegan, StepEnded
from sandbox_exporter.query.queries import HasEnded, Node

_SUPERVISOR_SECONDS = 0.6  # by when one has published its next reading
_SURVIVAL_SECONDS = 1.0


class TooManySteps(Exception):
    pass


async def begin_step(node: Node, sandbox: Sandbox, name: str) -> Step:
    await _read_afresh(node, sandbox)
    if (count := len(sandbox.steps.open)) >= (MOST_OPEN if node.fleet.has_room_for_steps else FEW):
        raise TooManySteps(f"that sandbox has {count} open steps, which is the cap; end some first")
    index = sandbox.steps.next_index
    node.fleet.apply(StepBegan(sandbox.uid, index, name))
    if (step := sandbox.step(index)) is None:
        raise HasEnded
    return step


async def end_step(node: Node, sandbox: Sandbox, index: int) -> None:
    """Where the sandbox has emptied, the step stays open until its verdict ends it."""
    if index not in sandbox.steps.open:
        return
    await _read_afresh(node, sandbox)
    deadline = node.clock.monotonic() + _SURVIVAL_SECONDS
    while kills.is_undecided(sandbox.kills) and sandbox.emptied is None and node.clock.monotonic() < deadline:
        await asyncio.sleep(kills.CHECK_SECONDS)
        node.sampler.refresh(sandbox.uid)
    node.fleet.apply(StepEnded(sandbox.uid, index))


async def _read_afresh(node: Node, sandbox: Sandbox) -> None:
    asked = node.clock.monotonic()
    node.sampler.refresh(sandbox.uid)
    node.sampler.attend(sandbox.uid)
    if follower := node.sampler.follower(sandbox.uid):
        follower.look_at_processes()
    while (
        sandbox.latest.at < asked and sandbox.emptied is None and node.clock.monotonic() < asked + _SUPERVISOR_SECONDS
    ):
        await asyncio.sleep(kills.CHECK_SECONDS)
        node.sampler.refresh(sandbox.uid)
