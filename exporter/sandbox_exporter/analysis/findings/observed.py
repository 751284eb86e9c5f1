"""What a finding is made from."""

from msgspec import Struct

from sandbox_exporter.analysis.span import Span
from sandbox_exporter.model import Kill, Sample
from sandbox_exporter.model.evidence import Verdict

# Below these, a share of waiting is the noise of a process starting up.
LEAST_THROTTLED_SECONDS = 0.1
_LEAST_STALLED_SECONDS = 1.0
LEAST_STALLED_SHARE = 0.05  # of wall time; a sandbox that is nearly idle loses a large share of very little


class Observed(Struct, frozen=True):
    sample: Sample  # the newest
    span: Span  # the recent past, or the whole life
    memory_peak: int | None
    unreclaimable_peak: int | None  # within the span
    swap_peak: int | None = None  # likewise
    kills: tuple[Kill, ...] = ()  # of the whole life
    outlived_kills: int = 0
    verdict: Verdict | None = None


def stalled_pct(span: Span, stalled: float | None) -> float:
    """The share of its time that it lost to a stall, or 0 where that is too little to mean anything."""
    enough = (stalled or 0) >= max(_LEAST_STALLED_SECONDS, LEAST_STALLED_SHARE * span.seconds)
    return 100 * (span.lost_share(stalled) or 0) if enough else 0
