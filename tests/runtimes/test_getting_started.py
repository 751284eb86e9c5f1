"""The commands of the getting-started page, as they are written, in one shell on a real kernel."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from tests.support import docs
from tests.support.exporter import environment
from tools import ROOT

INSTALL, *AFTERWARDS = docs.blocks("getting-started.md")


def shell(script, folder, log):
    """Its output goes to a file, because the exporter would hold a pipe open after a failure."""
    with log.open("w") as output:
        env = environment({"XDG_STATE_HOME": str(folder)})
        status = subprocess.call(["bash", "-ec", script], cwd=folder, env=env, stdout=output, stderr=output)
    assert status == 0, log.read_text()
    return log.read_text()


def before_boot(folder):
    """The guest has no network, so the installing is done here, and the guest uses the tests' own copy."""
    clone = folder / "clone"
    shutil.copytree(ROOT / "exporter", clone / "exporter", ignore=shutil.ignore_patterns("__pycache__", "*.egg-info"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, clone)
    shell(INSTALL, clone, folder / "installed")
    shutil.rmtree(clone)


def test_from_install_to_a_caught_oom_and_a_limit(tmp_path):
    assert re.search(r"^Memory +\S", Path(os.environ["GUEST_IN"], "installed").read_text(), re.MULTILINE)
    printed = shell("".join(AFTERWARDS), tmp_path, Path(os.environ["GUEST_OUT"], "getting-started.txt"))
    print(printed)
    told = re.findall(r"^Summary +It ended when the kernel killed .*`grow.py`.* limit of 96 MiB; make", printed, re.M)
    assert len(told) == 2
    assert 100 < int(re.search(r"limits:.*?memory: \"?(\d+)Mi", printed, re.DOTALL)[1]) < 256
