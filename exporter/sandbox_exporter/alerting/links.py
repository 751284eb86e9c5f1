"""The links in a notification. Each begins with a base URL, which may be replaced as plain text in a rule file."""

from msgspec import Struct

from sandbox_exporter.alerting.rule import Alert
from sandbox_exporter.alerting.templates import HUB_URL, url_part

GRAFANA_URL = "http://localhost:3000"
RUNBOOKS = "docs/runbooks.md"

# The dashboard that each scope opens, and the labels that choose its variables.
_DASHBOARDS = {
    "sandbox": ("sandbox-one", ("sandbox",)),
    "workload": ("sandbox-fleet", ("owner", "workload")),
    "owner": ("sandbox-scaling", ("owner",)),
    "exporter": ("sandbox-fleet", ("instance",)),
}


class Bases(Struct, frozen=True, kw_only=True):
    runbooks: str | None = None
    grafana: str = GRAFANA_URL
    hub: str = HUB_URL


def annotations(alert: Alert, bases: Bases) -> dict[str, str]:
    dashboard, labels = _DASHBOARDS[alert.scope]
    chosen = "".join(
        f"{{{{ with $labels.{label} }}}}&var-{label}={url_part('.')}{{{{ end }}}}" for label in ("cluster", *labels)
    )
    anchor = alert.name.lower()
    return {
        "command": alert.command.replace(HUB_URL, bases.hub),
        **({"runbook_url": f"{bases.runbooks}#{anchor}"} if bases.runbooks else {"runbook": f"{RUNBOOKS}#{anchor}"}),
        "dashboard_url": f"{bases.grafana}/d/{dashboard}?from=now-1h{chosen}",
        **({} if alert.scope == "exporter" else {"hub_url": f"{bases.hub}/{alert.hub_page}"}),
    }
