import pytest

from tests.discovery.played_kubelet import Cluster
from tests.support.apiserver import ApiServer
from tools.waiting import eventually


@pytest.fixture(scope="package")
def k8s(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("api")) as api:
        made = Cluster(api, tmp_path_factory.mktemp("node"))
        eventually(lambda: api.request("GET", "/api/v1/pods", token=made.account.token))
        yield made
