"""Fixtures that tests in many folders use."""

import contextlib

import pytest

from tests.supervisor.runs import Runner
from tests.support.exporter import Exporter
from tests.support.tree import Tree


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path / "cgroup")


@pytest.fixture
def runner(tmp_path):
    with contextlib.closing(Runner(tmp_path)) as made:
        yield made


@pytest.fixture
def exporters():
    """Starts exporters that are stopped, and checked for tracebacks, after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Exporter(*arguments, **options))


@pytest.fixture
def serve(tree, exporters, tmp_path):
    """Starts an exporter on `tree`; with no arguments, on `jobs/*`. `config` is the text of a config file."""

    def start(*arguments, config=None, **options):
        if not arguments and not (tree.root / "jobs").exists():
            tree.add("jobs")
        arguments = arguments or ("--discover", "jobs/*")
        if config:
            (tmp_path / "config.yaml").write_text(config)
            arguments += ("--config.file", tmp_path / "config.yaml")
        return exporters("--path.cgroupfs", tree.root, *arguments, **options)

    return start
