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


def size(value: str) -> str:
    return f"{{{{ {value} | humanize1024 }}}}B"


def lookup(promql: str, *labels: str) -> str:
    """A template value: the result of a query in which each `%q` stands for one of the alert's labels.

    With no `labels`, they are those of `OF_WORKLOAD`.
    """
    return f"printf `{promql}` {' '.join(f'$labels.{label}' for label in labels or _WORKLOAD_LABELS)} | query"


SANDBOX = text('printf "%s in %s/%s" $labels.sandbox $labels.owner $labels.workload')
WORKLOAD = text('printf "%s/%s" $labels.owner $labels.workload')
INSTANCE = text("or $labels.node $labels.instance")
_WORKLOAD_LABELS = ("cluster", "namespace", "owner", "workload")
OF_WORKLOAD = ",".join(f"{label}=%q" for label in _WORKLOAD_LABELS)
# One thread is throttled too, under a limit below one CPU, so throttling alone does not show that there are more.
THROTTLING_ADVICE = "Raise the CPU limit, or cap threads first where the record has a cpu_fanout finding."


def url(instance: str = "$labels.instance", path: str = "") -> str:
    return rf"""'http://{{{{ {instance} | reReplaceAll `[^\w.:/\[\]-]` "?" }}}}{path}'"""


def _from_hub(command: str, rest: str, otherwise: str) -> str:
    """Asks the hub once its default address has been replaced, which may be done to the finished rule file."""
    return (
        f'{{{{ if match "//localhost:" "{HUB_URL}" }}}}{otherwise}'
        f"{{{{ else }}}}sandbox-exporter {command} --url '{HUB_URL}'{rest}{{{{ end }}}}"
    )


def _from_exporter(command: str, labels: str) -> str:
    """A pod's address cannot be reached from outside its cluster, so there the command runs in the exporter's pod."""
    pod = (
        f"kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter "
        f"--field-selector spec.nodeName={word(f'{labels}.node')} "
        "-o jsonpath='{.items[0].metadata.name} -n {.items[0].metadata.namespace}'"
    )
    return (
        f"{{{{ if and {labels}.node {labels}.namespace }}}}kubectl exec $({pod}) -- sandbox-exporter {command}"
        f"{{{{ else }}}}sandbox-exporter {command} --url {url(f'{labels}.instance')}{{{{ end }}}}"
    )


def get_command() -> str:
    name = f" -- {word('$labels.sandbox')}"
    return _from_hub("sandboxes get", name, _from_exporter("sandboxes get", "$labels") + name)


def list_command(nodes: str, flags: str = "") -> str:
    """Without a hub, one `sandboxes list` for each of the three exporters with the highest value of `nodes`."""
    worst = lookup(f"topk(3, sum by (instance, node, namespace) ({nodes}))")
    # Records keep their real workload, so the names of the two catch-all series would match none.
    named = 'not (match "^_(other|unattributed)$" $labels.workload)'
    flags = f"{{{{ if {named} }}}} --workload={word('$labels.workload')}{{{{ end }}}}{flags}"
    each = f"{{{{ if $n }}}}; {{{{ end }}}}{_from_exporter('sandboxes list', '$node.Labels')}{flags}"
    return _from_hub(
        "sandboxes list", flags, f'{{{{ range $n, $node := {worst} | sortByLabel "instance" }}}}{each}{{{{ end }}}}'
    )


def last_kill() -> str:
    """A sentence on the workload's latest kill: its node, its victim, and its sandbox's peak and limit."""

    def of_that_kill(metric: str, phrase: str) -> str:
        labels = " ".join(f"$labels.{label}" for label in _WORKLOAD_LABELS)
        found = f"printf `{metric}{{{OF_WORKLOAD},instance=%q}}` {labels} .Labels.instance | query"
        return f"{{{{ range {found} }}}}{phrase} {size('.Value')}{{{{ end }}}}"

    latest = lookup(f"topk(1, sandbox_fleet_last_kill_time_seconds{{{OF_WORKLOAD}}})")
    return (
        f"{{{{ range {latest} }}}} The latest kill was on {text('or .Labels.node .Labels.instance')}"
        f"{{{{ with .Labels.process }}}}, of the process {text('.')}{{{{ end }}}}"
        + of_that_kill("sandbox_fleet_last_kill_peak_bytes", ", with a peak of")
        + of_that_kill("sandbox_fleet_last_kill_limit_bytes", ", under a limit of")
        + ".{{ end }}"
    )


def hub_page(sandboxes: str) -> str:
    """That of the sandbox with the highest value of the query."""
    found = lookup(f"topk(1, {sandboxes})")
    return f"{{{{ range {found} }}}}#sandbox={url_part('.Labels.sandbox')}{{{{ end }}}}"


def examples(sandboxes: str) -> str:
    """A sentence that names up to three sandboxes, those with the highest value of the query."""
    found = (
        lookup(
            f"topk(3, {sandboxes})",
        )
        + ' | sortByLabel "sandbox"'
    )
    return (
        f"{{{{ with {found} }}}} Look at {{{{ range $n, $box := . }}}}{{{{ if $n }}}}, {{{{ end }}}}"
        f"{text('$box.Labels.sandbox')}{{{{ end }}}}.{{{{ end }}}}"
    )
