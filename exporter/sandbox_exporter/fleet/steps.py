"""The steps that a harness has marked in one sandbox."""

from collections.abc import Callable

from sandbox_exporter.fleet.life import Life
from sandbox_exporter.fleet.programs import Programs
from sandbox_exporter.model import Sample, Step
from sandbox_exporter.model.events import StepStart
from sandbox_exporter.model.processes import ProcessList

MOST_OPEN, MOST_ENDED = 32, 64  # in one sandbox
# Once the fleet holds this many steps, which take about 2 KiB each, no sandbox gets room for more than a few.
MOST_IN_FLEET, FEW = 20_000, 2


class OpenStep:
    __slots__ = ("life", "programs", "start")

    def __init__(self, start: StepStart, processes: ProcessList | None) -> None:
        self.start = start
        self.life = Life(start.first, start.first.at, start.first)
        self.programs = Programs(since=processes)


class Steps:
    __slots__ = ("ended", "next_index", "open")

    def __init__(self, earlier: tuple[Step, ...] = ()) -> None:
        self.open: dict[int, OpenStep] = {}
        self.ended = {step.index: step for step in earlier if step.ended_at}
        self.next_index = max((step.index for step in earlier), default=0) + 1

    @property
    def held(self) -> int:
        return len(self.open) + len(self.ended)

    def on_began(self, start: StepStart, processes: ProcessList | None) -> OpenStep:
        self.next_index = max(self.next_index, start.index + 1)
        return self.open.setdefault(start.index, OpenStep(start, processes))

    def on_sample(self, sample: Sample) -> None:
        for step in self.open.values():
            step.life.on_sample(sample)

    def on_ended(self, step: Step, *, may_grow: bool = True) -> None:
        """Past the cap, the oldest of those in the least trouble goes."""
        del self.open[step.index]
        if len(self.ended) >= (MOST_ENDED if may_grow else FEW):
            del self.ended[min(self.ended.values(), key=lambda each: (bool(each.kills), bool(each.findings))).index]
        self.ended[step.index] = step

    def index_at(self, kill_total: int) -> int | None:
        """Of the newest open step that began before this kill."""
        return max((index for index, step in self.open.items() if step.start.kills_before < kill_total), default=None)

    def all(self, so_far: Callable[[OpenStep], Step]) -> tuple[Step, ...]:
        return tuple(sorted([*self.ended.values(), *map(so_far, self.open.values())], key=lambda step: step.index))


NO_STEPS = Steps()  # shared by all the sandboxes that have none
