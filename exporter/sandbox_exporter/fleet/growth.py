"""Whether a sandbox's memory is growing steadily towards its limit."""

from collections import deque

_LEAST_SECONDS, _MOST_SECONDS = 2.5, 12
_PAUSE_SECONDS = 3  # with no growth for this long, it has stopped


class Growth:
    __slots__ = ("_points",)

    def __init__(self) -> None:
        self._points: deque[tuple[float, int]] = deque()

    def add(self, now: float, held: int) -> None:
        self._points.append((now, held))
        while now - self._points[0][0] > _MOST_SECONDS:
            self._points.popleft()

    @property
    def bytes_per_second(self) -> float | None:
        """Over the longest recent stretch in which both halves grew alike, so that one jump is no trend."""
        points = list(self._points)
        now, held = points[-1]
        recent = next((size for time, size in reversed(points) if now - time >= _PAUSE_SECONDS), points[0][1])
        for start in range(len(points) - 2):
            (began, first), (halfway, middle) = points[start], points[(start + len(points)) // 2]
            if now - began < _LEAST_SECONDS or halfway == now:
                break
            early, late = (middle - first) / (halfway - began), (held - middle) / (now - halfway)
            if 0 < early < 3 * late < 12 * early and held - recent > late:
                return (held - first) / (now - began)
        return None
