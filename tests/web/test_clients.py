"""Other people's clients, unchanged."""

import json
import subprocess

import pytest
import requests
from kloudlite import ApiError, Kloudlite
from opensandbox.config import ConnectionConfigSync
from opensandbox.models.sandboxes import SandboxEndpoint
from opensandbox.sync.adapters.metrics_adapter import MetricsAdapterSync

from tests.support.tree import MIB
from tools.programs import program

TOKEN = "your-token"
HEADERS = {"X-EXECD-ACCESS-TOKEN": TOKEN}


@pytest.fixture
def execd(tree, serve):
    tree.add("box", {"cpu.max": "50000 100000", "memory.max": 512 * MIB})
    return serve("--cgroup", "box", env={"EXECD_ACCESS_TOKEN": TOKEN})


def test_opensandboxs_sdk_curl_and_requests(execd):
    config = ConnectionConfigSync(protocol="http")
    endpoint = SandboxEndpoint(endpoint=f"127.0.0.1:{execd.port}", headers=HEADERS)
    adapter = MetricsAdapterSync(config, endpoint)
    metrics = adapter.get_metrics("box")
    adapter._httpx_client.close()
    assert (metrics.cpu_count, metrics.memory_total_in_mib, metrics.memory_used_in_mib) == (0.5, 512, 100)

    curl = [program("curl"), "-s", "-H", f"X-EXECD-ACCESS-TOKEN: {TOKEN}", f"{execd.url}/metrics"]
    assert json.loads(subprocess.check_output(curl))["mem_total_mib"] == 512

    with requests.get(f"{execd.url}/metrics/watch", headers=HEADERS, stream=True, timeout=30) as response:
        assert json.loads(next(response.iter_lines()).removeprefix(b"data: "))["cpu_count"] == 0.5


def test_kloudlites_sdk(tree, serve):
    for number in range(5):
        tree.add(f"jobs/s{number}")
    exporter = serve(env={"SANDBOX_EXPORTER_ADMIN_TOKEN": TOKEN})
    sandboxes = Kloudlite(base_url=exporter.url, token=TOKEN).sandboxes

    pages, cursor = [], None
    while cursor or not pages:
        page, cursor = sandboxes.list_page(team="default", limit=2, cursor=cursor)
        pages.append([sandbox.id for sandbox in page])
    assert [len(page) for page in pages] == [2, 2, 1]
    assert sorted(name for page in pages for name in page) == [f"s{number}" for number in range(5)]
    assert sandboxes.list(team="nobody") == []

    sandbox = sandboxes.get(sandbox="s1").wait_running()
    with pytest.raises(TimeoutError):
        sandbox.wait(timeout_s=0.2)
    tree.oom("jobs/s1")
    assert (sandbox.wait(timeout_s=30), sandbox.reason) == (None, "OOMKilled")
    sandbox.delete()
    with pytest.raises(ApiError) as missing:
        sandboxes.get(sandbox="s1")
    missing.value.__context__.close()
    assert missing.value.status == 404
