"""The pod watch against a cluster whose authority has no keyUsage, as MicroK8s made them."""

import asyncio
import contextlib
import ssl

import pytest
from aiohttp import web

from sandbox_exporter.config import Labels
from sandbox_exporter.runtimes.naming import Policy, Selectors
from sandbox_exporter.runtimes.pod_watch import PodWatch
from tests.support.certificates import issue


@pytest.fixture(autouse=True)
def defaults_of_python_3_13(monkeypatch):
    def strict(*arguments, lenient=ssl.create_default_context, **options):
        context = lenient(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)


@pytest.mark.parametrize(
    ("issuer", "names", "connects"),
    [("ca", "IP:127.0.0.1", True), ("other", "IP:127.0.0.1", False), ("ca", "DNS:elsewhere", False)],
)
async def test_it_connects_and_still_verifies_the_chain_and_the_name(tmp_path, aiohttp_server, issuer, names, connects):
    for authority in ("ca", "other"):
        issue(tmp_path, authority, key_usage=False)
    (tmp_path / "token").write_text("token")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*issue(tmp_path, "server", by=issuer, names=names))

    async def pods(request):
        return web.Response(text="" if "watch" in request.query else '{"metadata": {"resourceVersion": "1"}}')

    app = web.Application()
    app.router.add_get("/api/v1/pods", pods)
    url = str((await aiohttp_server(app, ssl=context)).make_url(""))
    policy = Policy(Labels(), Selectors())
    watch = PodWatch(server=url, account=str(tmp_path), node=None, namespace=None, only_pod=None, policy=policy)
    following = asyncio.create_task(watch.follow())
    await watch.connection.tried.wait()
    following.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await following
    assert watch.connection.up == connects
