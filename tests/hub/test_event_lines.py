import contextlib
import json
import os
import threading

from sandbox_exporter.forwarding.event_lines import EventLines
from sandbox_exporter.model import Record
from tools.waiting import eventually


def test_each_kill_and_end_is_a_line(tree, serve):
    tree.add("jobs/a\x1b[2J")
    exporter = serve("--discover", "jobs/*", "--log.events")
    tree.oom("jobs/a\x1b[2J")
    eventually(lambda: '"event":"ended"' in exporter.log())
    kill, end = (json.loads(line) for line in exporter.log().splitlines() if line.startswith("{"))
    assert (kill["event"], end) == ("oom_kill", {"event": "ended"} | exporter.record("a\x1b[2J"))


def test_a_reader_that_stalls_loses_lines_and_is_told_how_many():
    reading, writing = os.pipe()
    lines, seen = EventLines(writing), []
    for number in range(1000):
        lines.add("ended", Record(id=str(number), phase="terminated", message="x" * 10_000))
    with open(reading, "rb") as pipe:
        reader = threading.Thread(target=lambda: seen.extend(map(json.loads, pipe)))
        reader.start()
        with contextlib.closing(lines):
            eventually(lambda: len(seen) > 100)
            lines.add("ended", Record(id="last", phase="terminated"))
            eventually(lambda: seen[-1]["id"] == "last")
        os.close(writing)
        reader.join()
    assert len(seen) < 500
    assert len(seen) + sum(each.get("dropped_before", 0) for each in seen) == 1001
