"""Ten exporters churn into two replicas, while each kind of process is killed in turn."""

import contextlib
import itertools
import time

import pytest

from tests.hub.hubs import crash
from tests.support.tree import Tree
from tools.postgresql import PostgreSQL
from tools.waiting import eventually, free_port

NODES = 10


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_every_record_that_was_shown_is_on_the_hub_once(hubs, exporters, tmp_path):
    addresses = [f"127.0.0.1:{free_port()}" for _ in range(2)]
    trees = [Tree(tmp_path / f"tree-{number}") for number in range(NODES)]
    names, shown = (f"s{number}" for number in itertools.count()), {}

    def start_node(number):
        flags = ("--path.cgroupfs", trees[number].root, "--discover", "jobs/*", "--node-name", f"node-{number}")
        return exporters(*flags, "--hub.url", addresses[number % 2], state_dir=tmp_path / f"state-{number}")

    def churn(rounds=4):
        for _ in range(rounds):
            for number, (tree, node) in enumerate(zip(trees, nodes, strict=True)):
                tree.add(f"jobs/{(name := next(names))}")
                (tree.oom if number % 3 else tree.end)(f"jobs/{last[number]}")
                last[number] = name
                if node.process.poll() is None:
                    shown.update((each["uid"], each) for each in node.get("/v1/sandboxes"))
            time.sleep(0.1)

    with PostgreSQL() as postgresql, contextlib.ExitStack() as before_the_database:
        url, last = postgresql.new_database(), ["first"] * NODES
        replicas = [hubs(database=url, address=each) for each in addresses]
        before_the_database.callback(lambda: [each.process.terminate() for each in replicas])
        for tree in trees:
            tree.add("jobs/first")
        nodes = [*map(start_node, range(NODES))]
        for number in range(2):
            churn()
            crash(replicas[number])
            churn()
            replicas[number] = hubs(database=url, address=addresses[number])
            churn()
            postgresql.kill()
            churn()
            assert replicas[number].request("/v1/sandboxes").status == 503
            postgresql.start()
        for number in range(NODES):
            churn(1)
            crash(nodes[number])
            churn(1)
            nodes[number] = start_node(number)
        for tree, name in zip(trees, last, strict=True):
            tree.end(f"jobs/{name}")

        def agree():
            on_nodes = sorted((each for node in nodes for each in node.records()), key=lambda each: each["uid"])
            assert all(each["reason"] for each in on_nodes)
            for replica in replicas:
                assert sorted(replica.records(), key=lambda each: each["uid"]) == on_nodes
            return {each["uid"]: each for each in on_nodes}

        final = eventually(agree, 120, interval=1)
    assert len(shown) > 500
    assert all(final[uid]["revision"] >= each["revision"] for uid, each in shown.items())
