"""`make generate`: rewrites the committed files that come from code."""

from grafana.generator import render as dashboards
from sandbox_exporter.alerting import render as rules
from sandbox_exporter.exposition import reference
from tools import ROOT, chart_files, openapi


def documents():
    return {"docs/metrics.md": reference.page(), "docs/openapi.yaml": openapi.text()} | chart_files.files()


if __name__ == "__main__":
    for path, text in (documents() | rules.files() | dashboards.files()).items():
        (ROOT / path).write_text(text)
