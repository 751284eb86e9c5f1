"""`python -m grafana.generator --config.file FILE FOLDER` writes the dashboards with your thresholds."""

import argparse
import sys
from pathlib import Path

from grafana.generator.render import files
from sandbox_exporter.cli import options
from sandbox_exporter.errors import UserError


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m grafana.generator", description="Write the dashboards.")
    options.add_config(parser)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    try:
        dashboards = files(options.config(args).thresholds)
        args.folder.mkdir(parents=True, exist_ok=True)
        for path, text in dashboards.items():
            (args.folder / Path(path).name).write_text(text)
    except (UserError, OSError) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
