"""The page's plot, as inline SVG. Places are percentages, so its text keeps its size at any width."""

import math

from sandbox_exporter.analysis.sizing import MemorySizing, format_limit
from sandbox_exporter.report import layout
from sandbox_exporter.units import format_size

_LEAST_PCT = 0.05  # where the logarithmic scale turns linear, so that 0 has a place on it
_MOST_TICKS = 4  # what a phone has room for


def kill_curve(memory: MemorySizing) -> str:
    """The share of past runs killed, by limit, and a legend. The band is the part that OOMs leave unknown."""
    curve = memory.curve
    low, high = math.log2(curve[0].limit_bytes), math.log2(curve[-1].limit_bytes)

    def x(limit: float) -> float:
        return round(100 * (math.log2(limit) - low) / (high - low), 2)

    def y(pct: float) -> float:
        return round(100 - 100 * math.asinh(pct / _LEAST_PCT) / math.asinh(100 / _LEAST_PCT), 2)

    parts = [
        f'<line class="grid" x2="100%" y1="{y(pct)}%" y2="{y(pct)}%"/>'
        f'<text x="-8" y="{y(pct)}%" dy="4" text-anchor="end">{pct:g}%</text>'
        for pct in (0, 0.1, 1, 10, 100)
    ]
    parts += [
        f'<line class="grid" x1="{x(2**power)}%" x2="{x(2**power)}%" y2="100%"/>'
        f'<text x="{x(2**power)}%" y="100%" dy="19" text-anchor="middle">{format_size(2**power)}</text>'
        for power in range(math.ceil(low), math.floor(high) + 1, math.ceil((high - low) / _MOST_TICKS))
    ]
    least = [f"{x(point.limit_bytes)},{y(point.killed_pct_at_least)}" for point in curve]
    most = [f"{x(point.limit_bytes)},{y(point.killed_pct_at_most)}" for point in reversed(curve)]
    parts.append(
        '<svg viewBox="0 0 100 100" preserveAspectRatio="none">'
        f'<polygon class="band" points="{" ".join(least + most)}"/>'
        f'<polyline class="curve" points="{" ".join(least)}"/></svg>'
    )
    legend = []
    for limit in (each.limit_bytes for each in memory.candidates):
        if role := layout.role(limit, memory):
            style = "current" if role == "current" else "advised"
            parts.append(f'<line class="mark {style}" x1="{x(limit)}%" x2="{x(limit)}%" y2="100%"/>')
            legend.append(f'<li class="{style}">{format_limit(limit)} {role}</li>')
    label = "Share of past runs that each memory limit would have killed"
    return (
        f'<ul class="legend">{"".join(legend)}</ul>'
        f'<div class="plot"><svg role="img" aria-label="{label}">{"".join(parts)}</svg></div>'
    )
