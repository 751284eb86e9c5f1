import psutil

from tests.support.churn import churn
from tools.waiting import eventually


def test_every_end_is_counted_and_nothing_leaks(tree, serve):
    exporter = serve(config="caps: {lingering: 50}")
    process, counts = psutil.Process(exporter.process.pid), []
    for batch in range(1, 3):
        churn(tree, [f"s{batch}-{number}" for number in range(400)], per_second=200)
        eventually(lambda: exporter.scrape().total("sandbox_fleet_ended_total") == 400 * batch)  # noqa: B023
        counts.append([file.path for file in process.open_files()])
    assert len(exporter.records("phase=terminated")) == 800
    assert counts[0] == counts[1]
    assert len(exporter.scrape().series("sandbox_info")) == 50
