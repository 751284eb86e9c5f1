"""`serve --web.config.file`, scraped by a real Prometheus."""

import json

import bcrypt
import pytest

from tests.deploy.shipped import output
from tests.support.certificates import issue
from tests.support.exporter import Exporter, cli
from tests.support.tree import Tree
from tools.daemons import Daemon
from tools.programs import program
from tools.servers import fetch
from tools.waiting import free_port

TLS = "tls_server_config:\n  cert_file: server.crt\n  key_file: server.key\n"
CLIENTS = "  client_auth_type: RequireAndVerifyClientCert\n  client_ca_file: ca.crt\n  client_allowed_sans: [scraper]\n"
HEADERS = "http_server_config:\n  headers: {Strict-Transport-Security: max-age=60}\n"


@pytest.fixture
def flags(tmp_path):
    issue(tmp_path, "ca")
    issue(tmp_path, "server", by="ca")
    for name in ("scraper", "stranger"):
        issue(tmp_path, name, by="ca", names=f"DNS:{name}")
    tree = Tree(tmp_path / "cgroup")
    tree.add("box")
    return ["--path.cgroupfs", tree.root, "--cgroup", "box", "--web.config.file", tmp_path / "web.yml"]


def test_prometheus_needs_both_its_certificate_and_its_password(flags, tmp_path):
    hashed = bcrypt.hashpw(b"secret", bcrypt.gensalt(4)).decode()
    (tmp_path / "web.yml").write_text(f"{TLS}{CLIENTS}{HEADERS}basic_auth_users:\n  prometheus: {hashed}\n")
    clients = {
        "right": ("scraper", "secret"),
        "wrong password": ("scraper", "other"),
        "wrong name": ("stranger", "secret"),
        "no certificate": (None, "secret"),
    }
    address = f"127.0.0.1:{free_port()}"

    def targets():
        active = json.loads(fetch(f"http://{address}/api/v1/targets"))["data"]["activeTargets"]
        tried = {each["labels"]["job"]: each["lastError"] for each in active if each["health"] != "unknown"}
        return len(tried) == len(clients) and not tried["right"] and tried

    with Exporter(*flags) as exporter:
        jobs = [
            {
                "job_name": job,
                "scheme": "https",
                "scrape_interval": "1s",
                "tls_config": {"ca_file": "ca.crt"}
                | ({"cert_file": f"{name}.crt", "key_file": f"{name}.key"} if name else {}),
                "basic_auth": {"username": "prometheus", "password": password},
                "static_configs": [{"targets": [f"127.0.0.1:{exporter.port}"]}],
            }
            for job, (name, password) in clients.items()
        ]
        (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": jobs}))
        command = [program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        with Daemon([*command, f"--web.listen-address={address}"], tmp_path / "log", cwd=tmp_path) as prometheus:
            errors = prometheus.wait_until(targets)
            query = f"http://{address}/api/v1/query?query=sandbox_memory_usage_bytes"
            rows = prometheus.wait_until(lambda: json.loads(fetch(query))["data"]["result"])
        assert [(row["metric"]["job"], row["value"][1]) for row in rows] == [("right", str(100 << 20))]
        assert errors["wrong password"] and errors["wrong name"] and errors["no certificate"]

        curl = [program("curl"), "-si", "--cacert", "ca.crt", "--cert", "scraper.crt", "--key", "scraper.key"]
        refusal = output(*curl, f"{exporter.url}/metrics", cwd=tmp_path).lower()
        assert refusal.startswith("http/1.1 401")
        assert "www-authenticate: basic" in refusal
        assert "strict-transport-security: max-age=60" in refusal
        assert "secret" not in exporter.log()


def test_an_unsupported_key_stops_the_start_in_one_line(flags, tmp_path):
    (tmp_path / "web.yml").write_text(TLS + "rate_limit: {interval: 1s}\n")
    result = cli("serve", *flags, "--web.listen-address=127.0.0.1:0", "--state-dir", tmp_path / "state")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "rate_limit is not supported" in result.stderr
