"""Makes pytest run the tests in tests/kernel and tests/runtimes in the guest, and report them as its own.

On the host, the first such test boots the guest with a second pytest. That one writes each test's reports to a
shared folder, from which the host replays them.
"""

import inspect
import json
import os
import shlex
import sys
import tempfile
import time
from pathlib import Path

import pytest

from tests.support import guest
from tools import ROOT, in_guest, programs

KERNEL_TESTS = ROOT / "tests" / "kernel"
RUNTIME_TESTS = ROOT / "tests" / "runtimes"
BOOT_SECONDS = 3600


def register(config):
    config.addinivalue_line("markers", "programs(*names): outside programs to fetch before the guest boots")
    config.pluginmanager.register(_Reporter(config) if in_guest() else _Replayer())


def refuse_the_host():
    if not in_guest():
        pytest.exit("these tests change cgroups, so they run only in the guest; start them with plain `pytest`", 2)


def _boot_of(item):
    """Tests with the same answer share a boot. None for those that run on the host."""
    if item.path.is_relative_to(KERNEL_TESTS):
        return KERNEL_TESTS
    return item.path if item.path.is_relative_to(RUNTIME_TESTS) else None


class _Reporter:
    """The guest's half."""

    def __init__(self, config):
        self._config = config
        self._reports = []

    def pytest_runtest_logreport(self, report):
        self._reports.append(self._config.hook.pytest_report_to_serializable(config=self._config, report=report))

    def pytest_runtest_logfinish(self, nodeid):
        with open(Path(os.environ["GUEST_OUT"], "reports.jsonl"), "a") as file:
            print(json.dumps([nodeid, self._reports], default=repr), file=file)
        self._reports.clear()


class _Replayer:
    """The host's half."""

    def __init__(self):
        self._guest = None
        self._awaited = set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items):
        items.sort(key=lambda item: str(_boot_of(item) or ""))
        for item in filter(_boot_of, items):
            # The guest's pytest times each test. Here the first one's time would include the boot.
            item.add_marker(pytest.mark.timeout(0), append=False)
            if _boot_of(item) != KERNEL_TESTS:
                item.add_marker(pytest.mark.slow)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item):
        if not _boot_of(item):
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        reports = []
        attempt = pytest.CallInfo.from_call(
            lambda: reports.extend(self._reports_of(item)), "setup", reraise=KeyboardInterrupt
        )
        if attempt.excinfo:
            reports.append(pytest.TestReport.from_item_and_call(item, attempt))
        if item.config.getoption("capture") == "no":
            print("\n" + reports[-1].capstdout, end="")
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        self._awaited.discard(item.nodeid)
        if not self._awaited:
            self.pytest_sessionfinish()
        return True

    def pytest_sessionfinish(self):
        if self._guest:
            self._guest.close()
            self._guest = None

    def _reports_of(self, item):
        if not self._guest:
            self._boot(item)
        while True:
            was_running = self._guest.running
            if reports := self._finished().get(item.nodeid):
                return [_revive(item.config, data) for data in reports]
            if not was_running:
                output = self._guest.output.decode(errors="replace")[-6000:]
                pytest.fail(f"No result came from the guest.\n{output}\n{self._guest.last_words()}", pytrace=False)
            time.sleep(0.25)

    def _finished(self):
        path = self._guest.out / "reports.jsonl"
        whole_lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return dict(map(json.loads, whole_lines))

    def _boot(self, first):
        remaining = first.session.items[first.session.items.index(first) :]
        items = [item for item in remaining if _boot_of(item) == _boot_of(first)]
        try:
            for name in {name for item in items for mark in item.iter_markers("programs") for name in mark.args}:
                programs.locate(name)
            with tempfile.TemporaryDirectory() as given:
                for prepare in {getattr(item.module, "before_boot", None) for item in items} - {None}:
                    prepare(Path(given))
                out = os.environ.get("GUEST_OUT")
                self._guest = guest.Guest(_command(items), given=given, out=out, timeout=BOOT_SECONDS)
        except programs.Unavailable as error:
            programs.give_up(str(error))
        self._awaited = {item.nodeid for item in items}


def _command(items):
    """A pytest that loads no more than these tests need, because emulated imports are slow."""
    options = ["-q", "-m", "", "-p", "no:cacheprovider", "-p", "pytest_timeout", "-W", "ignore:Unknown config option"]
    options += ["--timeout", "300" if _boot_of(items[0]) == KERNEL_TESTS else "1800"]
    options += ["--tb", items[0].config.getoption("tbstyle")]
    if any(inspect.iscoroutinefunction(getattr(item, "obj", None)) for item in items):
        options += ["-p", "pytest_asyncio.plugin", "-o", "asyncio_default_fixture_loop_scope=function"]
    pytest_line = [sys.executable, "-m", "pytest", *options, *(item.nodeid for item in items)]
    return f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {shlex.join(pytest_line)}"


def _revive(config, data):
    # JSON has no tuples, and pytest expects one as the place of a skip.
    if isinstance(data["longrepr"], list):
        data["longrepr"] = tuple(data["longrepr"])
    return config.hook.pytest_report_from_serializable(config=config, data=data)
