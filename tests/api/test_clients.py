"""`Client` and `AsyncClient` against a real exporter. Each test runs through both."""

import asyncio
import contextlib
import inspect
import socket
import threading
import types

import pytest

from sandbox_exporter import AsyncClient, Client, Refused, Unreachable
from tests.support.tree import MIB, cpu_stat, memory, memory_events

ADMIN = {"SANDBOX_EXPORTER_ADMIN_TOKEN": "secret"}


class Awaited:
    """A blocking client behind the other's interface."""

    def __init__(self, *arguments, **options):
        self._client = Client(*arguments, **options)

    def __getattr__(self, name):
        return lambda *arguments, **options: asyncio.to_thread(getattr(self._client, name), *arguments, **options)

    @contextlib.asynccontextmanager
    async def step(self, *arguments):
        with self._client.step(*arguments) as step:
            yield step

    async def events(self, **options):
        with contextlib.closing(self._client.events(**options)) as events:
            while True:
                yield await asyncio.to_thread(next, events)


@pytest.fixture(params=[Awaited, AsyncClient], ids=["Client", "AsyncClient"])
def connect(request):
    return request.param


def test_both_have_the_same_methods():
    def methods(kind):
        found = {name: each for name, each in vars(kind).items() if isinstance(each, types.FunctionType)}
        return {name: inspect.signature(each).parameters for name, each in found.items() if "__a" not in name}

    assert methods(Client) == methods(AsyncClient)


async def test_a_rollout(tree, serve, connect):
    serving = serve(env=ADMIN)
    client, name = connect(serving.url, token="secret", step_timeout=30), "a b%2F?"
    final = asyncio.create_task(client.wait(name, appear=True))
    tree.add("jobs/other")
    tree.add(f"jobs/{name}", {"memory.max": 512 * MIB})
    async with client.step(name, "build") as build:
        tree.write(f"jobs/{name}", {"cpu.stat": cpu_stat(5)})
    async with client.step(name, "t" * 999) as test:
        tree.write(f"jobs/{name}", {"memory.events": memory_events(kills=1), **memory(MIB, peak=512 * MIB)})
    assert (build.usage.cpu_seconds, build.usage.oom_kills, test.usage.oom_kills) == (3, 0, 1), build.problem
    assert "killed" in test.summary
    with pytest.raises(TimeoutError):
        await client.wait(name, timeout=0.05)
    await client.annotate(name, outcome="failed", task="t1", labels={"k": "v"})
    tree.end(f"jobs/{name}")
    record = await final
    assert (record.outcome, [step.name for step in record.steps]) == ("failed", ["build", "t" * 256])
    assert (await client.get(name)).uid == record.uid
    assert [each.id for each in await client.list(task="t1", labels={"k": "v"})] == [name]
    assert (len(await client.list()), len(await client.list(limit=1))) == (2, 1)

    with pytest.raises(Refused) as unknown:
        await client.wait("absent")
    assert unknown.value.status == 404
    with pytest.raises(TimeoutError):
        await client.wait("absent", appear=True, timeout=0.05)
    async with connect(serving.url, token="an0ther").step("other", "test") as refused:
        pass
    assert "401" in refused.problem and "an0ther" not in refused.problem


@pytest.mark.parametrize("listens", [False, True], ids=["nothing there", "no answer"])
async def test_a_step_runs_with_the_exporter_away(connect, listens):
    with socket.socket() as away:
        away.bind(("127.0.0.1", 0))
        if listens:
            away.listen()
        client = connect(f"127.0.0.1:{away.getsockname()[1]}", timeout=0.05, step_timeout=0.05)
        with pytest.raises(KeyError):
            async with client.step("a", "test") as step:
                raise KeyError
        assert (step.measured, step.summary, step.usage.cpu_seconds) == (False, "This step was not measured.", None)
        assert "cannot reach" in step.problem
        with pytest.raises(Unreachable):
            await (client.get("a") if listens else anext(client.events()))


@contextlib.contextmanager
def cutting_proxy(port):
    """Passes on the first event of each connection and a part of what follows, and then drops it."""

    def relay():
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as near, socket.create_connection(("127.0.0.1", port)) as far:
                    far.sendall(near.recv(65536))
                    seen = b""
                    while b"\ndata: " not in seen or b"\n\n" not in seen.partition(b"\ndata: ")[2]:
                        seen += far.recv(65536)
                    near.sendall(seen[: seen.index(b"\n\n", seen.index(b"\ndata: ")) + 60])

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=relay, daemon=True)
        thread.start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)


async def test_events_resume_with_none_lost_or_repeated(tree, serve, connect):
    serving = serve()
    for name in "abc":
        tree.add(f"jobs/{name}")
        serving.running(name)
    with cutting_proxy(serving.port) as port:
        async with contextlib.aclosing(connect(f"127.0.0.1:{port}").events(after="from-the-start")) as events:
            seen = [await anext(events) for _ in range(3)]
    assert [(each.kind, each.record.id) for each in seen] == [("started", name) for name in "abc"]


async def test_wait_outlasts_a_restart(tree, serve, connect, tmp_path):
    serving = serve(state_dir=tmp_path / "state")
    tree.add("jobs/a")
    serving.running("a")
    final = asyncio.create_task(connect(serving.url).wait("a"))
    while not serving.scrape().total("sandbox_exporter_streams"):
        await asyncio.sleep(0.02)
    await asyncio.to_thread(serving.stop)
    await asyncio.to_thread(serve, state_dir=tmp_path / "state", address=f"127.0.0.1:{serving.port}")
    tree.oom("jobs/a")
    assert (await final).reason == "OOMKilled"
