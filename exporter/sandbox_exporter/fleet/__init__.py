"""Live sandboxes over time: the tick, kernel events, ends, totals and history."""
