"""A leak among 1,000 sandboxes, in real time. `-rP` prints how early the warning came."""

import threading
import time

import pytest

from tests.support.exporter import events
from tests.support.tree import MIB, cpu_stat, memory, memory_events
from tools.waiting import eventually

pytestmark = pytest.mark.slow

SECONDS, LIMIT = 25, 1000 * MIB


def test_a_leak_is_announced_while_a_third_of_the_room_is_left(tree, serve):
    for number in range(1000):
        tree.add(f"jobs/{number}", {"memory.max": LIMIT, **memory(MIB)})
    exporter = serve(config="thresholds: {autoscale_samples: 1}")  # so that all are soon calm, and seldom read
    eventually(lambda: len(exporter.scrape().series("sandbox_autoscale_signal")) == 1000, interval=1)

    def leak():
        began = time.monotonic()
        while (age := time.monotonic() - began) < SECONDS:
            tree.write("jobs/500", {"cpu.stat": cpu_stat(2 + age / 10), **memory(int(LIMIT * age / SECONDS))})
            time.sleep(0.1)
        tree.write("jobs/500", {"memory.events": memory_events(kills=1)})

    with exporter.open("/v1/events") as stream:
        (leaking := threading.Thread(target=leak)).start()
        first = next(events(stream))
        leaking.join()
    held = first["data"]["usage"]["memory_unreclaimable_peak_bytes"]
    print(f"announced {SECONDS * (1 - held / LIMIT):.1f} s ahead")
    assert (first["event"], first["data"]["findings"][0]["id"]) == ("finding", "oom_imminent")
    assert held <= LIMIT * 2 / 3
