"""The programs of one sandbox, or of one step, folded from the lists of its processes."""

from msgspec.structs import replace

from sandbox_exporter.analysis.programs import foremost
from sandbox_exporter.model import Program
from sandbox_exporter.model.processes import ProcessList


class Programs:
    __slots__ = ("_cpu_before", "_peak_bytes", "kept", "latest")

    def __init__(self, kept: tuple[Program, ...] = (), *, since: ProcessList | None = None) -> None:
        """CPU time counts from the list `since`."""
        self.kept = kept  # the largest at the peak, then the heaviest on CPU
        self.latest: ProcessList | None = None
        self._peak_bytes = sum(each.memory_bytes for each in kept)
        self._cpu_before = {each.name: each.cpu_seconds for each in since.programs} if since else None

    def on_list(self, found: ProcessList) -> None:
        if self.latest and found.at < self.latest.at:
            return
        # A program that was not there at the peak keeps the size at which it was first seen.
        self.latest, is_peak = found, found.held_bytes >= self._peak_bytes
        self._peak_bytes = max(self._peak_bytes, found.held_bytes)
        by_name = {each.name: each for each in self.kept}
        for each in found.programs:
            cpu = each.cpu_seconds - (self._cpu_before or {}).get(each.name, 0)
            known = by_name.get(each.name)
            sized = known if known and (not each.count or not is_peak) else each
            by_name[each.name] = replace(
                sized, count=sized.count or 1, cpu_seconds=round(max(cpu, known.cpu_seconds if known else 0), 2)
            )
        self.kept = foremost(sorted(by_name.values(), key=lambda each: -each.memory_bytes))
