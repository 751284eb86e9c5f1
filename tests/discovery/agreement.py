"""Holds the record, the counters, `wait` and the `ended` event to one verdict."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.support.exporter import events
from tools.waiting import eventually


def verdict(record):
    return record["reason"], record["cause"], record["exit_code"]


def finding_ids(record):
    return [each["id"] for each in record["findings"]]


def agreed(exporter, sandbox_id, end=lambda: None, *, timeout=30):
    """Calls `end` while a client waits, and gives the record. Its workload must have no ends from before a restart."""

    def wait():
        answer = exporter.request(f"/v1/sandboxes/{sandbox_id}/wait", method="POST", body={"timeout_ms": 2000})
        return answer.status == 200 and answer.json()["phase"] == "terminated" and answer.json()

    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(eventually, wait, timeout)
        end()
        waited = waiting.result()
    with exporter.open("/v1/events", headers={"Last-Event-ID": "from-the-start"}) as stream:
        ends = (each["data"] for each in events(stream) if each.get("event") == "ended")
        announced = next(each for each in ends if each["uid"] == waited["uid"])
    alike = exporter.records(f"owner={waited['owner']}&workload={waited['workload']}&phase=terminated")
    record = next(each for each in alike if each["uid"] == waited["uid"])
    assert verdict(waited) == verdict(announced) == verdict(record), (waited, announced, record)
    scrape = exporter.scrape()
    for name, key in (("sandbox_fleet_ended_total", "reason"), ("sandbox_fleet_ended_by_cause_total", "cause")):
        series = scrape.series(name, owner=record["owner"], workload=record["workload"])
        counted = {labels[key]: value for labels, value in series if value}
        recorded = Counter(each[key] for each in alike if each[key] and not each["source"].get("helper"))
        assert counted == recorded, (counted, recorded)
    return record
