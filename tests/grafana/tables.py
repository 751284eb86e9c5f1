"""Puts Prometheus's answers through Grafana's own transformations, overrides and units, under Node."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from tools.programs import TOOLS, give_up

_PACKAGES = ("@grafana/data@13.2", "react@19", "react-dom@19", "jsdom@25", "global-jsdom@25")


def drawn(viewer, folder):
    """For each table's title, its frames, each a list of columns with their `title`, `cells` and `links`."""
    if not shutil.which("npm"):
        give_up("Grafana's code needs Node and npm")
    home = TOOLS / "grafana-data"
    if not (home / "package-lock.json").exists():
        subprocess.run(["npm", "install", "--silent", "--ignore-scripts", "--prefix", home, *_PACKAGES], check=True)
    panels = [panel for panel in viewer.dashboard["panels"] if panel["type"] == "table"]

    def answer(target):
        return [(labels, points[0][1]) for labels, points in viewer.run(target["expr"], instant=True)]

    given = folder / "tables.json"
    given.write_text(json.dumps([{"panel": each, "answers": [*map(answer, each["targets"])]} for each in panels]))
    command = ["node", Path(__file__).with_suffix(".cjs"), given]
    tables = json.loads(subprocess.check_output(command, env=os.environ | {"NODE_PATH": str(home / "node_modules")}))
    return {panel["title"]: frames for panel, frames in zip(panels, tables, strict=True)}
