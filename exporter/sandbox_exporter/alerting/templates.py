"""Pieces of Prometheus's annotation templates. Names are untrusted, so each passes through `text` or `word`."""

PERCENT = "{{ $value | humanizePercentage }}"
COUNT = '{{ printf "%.0f" $value }}'
HUB_URL = "http://localhost:44774"

# Control and formatting characters could start a new line, steer a terminal or reorder what is shown.
# Prometheus compiles this anew for each alert, and a Unicode class would make that its dearest step.
_PRINTABLE = r'reReplaceAll `[\x00-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]` "?"'


def text(value: str) -> str:
    return f"{{{{ {value} | {_PRINTABLE} }}}}"


def word(value: str) -> str:
    """One word for a POSIX shell."""
    return rf"""'{{{{ {value} | {_PRINTABLE} | reReplaceAll "'" `'\''` }}}}'"""


def url_part(value: str) -> str:
    """Grafana does not always escape a double quote when it puts a variable into a query."""
    return f"""{{{{ {value} | {_PRINTABLE} | reReplaceAll `"` "?" | urlquery }}}}"""


def lookup(promql: str, *labels: str) -> str:
    """A template value: the result of a query in which each `%q` stands for one of the alert's labels."""
    return f"printf `{promql}` {' '.join(f'$labels.{label}' for label in labels)} | query"


SANDBOX = text('printf "%s in %s/%s" $labels.sandbox $labels.owner $labels.workload')
WORKLOAD = text('printf "%s/%s" $labels.owner $labels.workload')
INSTANCE = text("$labels.instance")
OF_WORKLOAD = "owner=%q,workload=%q"
# One thread is throttled too, under a limit below one CPU, so throttling alone does not show that there are more.
THROTTLING_ADVICE = "Raise the CPU limit, or cap threads first where the record has a cpu_fanout finding."


def url(instance: str = "$labels.instance", path: str = "") -> str:
    return rf"""'http://{{{{ {instance} | reReplaceAll `[^\w.:/\[\]-]` "?" }}}}{path}'"""


def list_command(nodes: str, flags: str = "") -> str:
    """One `sandboxes list` for each of the three exporters with the highest value of the query `nodes`."""
    worst = lookup(f"topk(3, sum by (instance) ({nodes}))", "owner", "workload")
    # Records keep their real workload, so the names of the two catch-all series would match none.
    named = 'not (match "^_(other|unattributed)$" $labels.workload)'
    return (
        f'{{{{ range $n, $node := {worst} | sortByLabel "instance" }}}}{{{{ if $n }}}}; {{{{ end }}}}'
        f"sandbox-exporter sandboxes list --url {url('$node.Labels.instance')}"
        f"{{{{ if {named} }}}} --workload={word('$labels.workload')}{{{{ end }}}}{flags}{{{{ end }}}}"
    )


def hub_page(sandboxes: str) -> str:
    """That of the sandbox with the highest value of the query."""
    found = lookup(f"topk(1, {sandboxes})", "owner", "workload")
    return f"{{{{ range {found} }}}}#sandbox={url_part('.Labels.sandbox')}{{{{ end }}}}"


def examples(sandboxes: str) -> str:
    """A sentence that names up to three sandboxes, those with the highest value of the query."""
    found = lookup(f"topk(3, {sandboxes})", "owner", "workload") + ' | sortByLabel "sandbox"'
    return (
        f"{{{{ with {found} }}}} Look at {{{{ range $n, $box := . }}}}{{{{ if $n }}}}, {{{{ end }}}}"
        f"{text('$box.Labels.sandbox')}{{{{ end }}}}.{{{{ end }}}}"
    )
