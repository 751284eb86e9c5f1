"""The page's plot, as inline SVG."""

import math

from sandbox_exporter.analysis.sizing import MemorySizing
from sandbox_exporter.report import layout
from sandbox_exporter.units import format_size

_WIDTH, _HEIGHT = 560, 270
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 540, 38, 244
_LEAST_PCT = 0.05  # where the logarithmic scale turns linear, so that 0 has a place on it


def kill_curve(memory: MemorySizing) -> str:
    """The share of past runs killed, by limit. The band is the part that OOMs leave unknown."""
    curve = memory.curve
    low, high = math.log2(curve[0].limit_bytes), math.log2(curve[-1].limit_bytes)

    def x(limit: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (math.log2(limit) - low) / (high - low), 1)

    def y(pct: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * math.asinh(pct / _LEAST_PCT) / math.asinh(100 / _LEAST_PCT), 1)

    parts = [
        f'<path class="grid" d="M{_LEFT} {y(pct)}H{_RIGHT}"/>'
        f'<text x="{_LEFT - 8}" y="{y(pct) + 4}" text-anchor="end">{pct:g}%</text>'
        for pct in (0, 0.1, 1, 10, 100)
    ]
    parts += [
        f'<path class="grid" d="M{x(2**power)} {_BOTTOM}v5"/>'
        f'<text x="{x(2**power)}" y="{_BOTTOM + 19}" text-anchor="middle">{format_size(2**power)}</text>'
        for power in range(math.ceil(low), math.floor(high) + 1, math.ceil((high - low) / 8))
    ]
    least = [f"{x(point.limit_bytes)},{y(point.killed_pct_at_least)}" for point in curve]
    most = [f"{x(point.limit_bytes)},{y(point.killed_pct_at_most)}" for point in reversed(curve)]
    parts.append(f'<polygon class="band" points="{" ".join(least + most)}"/>')
    parts.append(f'<polyline class="curve" points="{" ".join(least)}"/>')
    marked = [each.limit_bytes for each in memory.candidates if layout.role(each.limit_bytes, memory)]
    leftwards = bool(marked) and x(marked[-1]) > _WIDTH * 0.7
    for row, limit in enumerate(marked[::-1] if leftwards else marked):  # so that no line crosses a label
        top = 12 + 15 * row
        style = "current" if layout.role(limit, memory) == "current" else "advised"
        parts.append(
            f'<path class="mark {style}" d="M{x(limit)} {top - 10}V{_BOTTOM}"/>'
            f'<text class="{style}" x="{x(limit) + (-6 if leftwards else 6)}" y="{top}" '
            f'text-anchor="{"end" if leftwards else "start"}">{format_size(limit)} {layout.role(limit, memory)}</text>'
        )
    label = "Share of past runs that each memory limit would have killed"
    return f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{label}">{"".join(parts)}</svg>'
