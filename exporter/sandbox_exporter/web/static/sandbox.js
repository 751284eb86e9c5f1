// One run of one sandbox, live or ended.

import { $, html, show } from "./dom.js";
import * as format from "./format.js";
import { drawHistory } from "./history.js";
import { allWell, findingItem, mark, meter, runItems, tile, withCode } from "./parts.js";
import { link } from "./route.js";
import { term } from "./search.js";

const SIGNALS = { up: "↑ Up", hold: "→ Hold", down: "↓ Down" };
const WITNESSES = { cgroup: "its cgroup", runtime: "the runtime", supervisor: "its supervisor" };

const MOST_OTHERS = 10;

let shown;

const outOf = (limit, spell, none) => (limit ? `of ${spell(limit)}` : none);

function figures({ row, record, snapshot, watched }) {
  const { usage, size } = record;
  const common = [
    tile(
      watched ? "CPU" : "Mean CPU",
      format.used(row.cpu_cores),
      outOf(row.cpu_limit_cores, format.cores, "no quota"),
      row.cpu_pct,
    ),
    tile(
      "Throttled",
      format.percent(row.throttled_pct),
      usage.cpu_throttled_seconds == null ? "not measured" : `${format.duration(usage.cpu_throttled_seconds)} in all`,
      row.throttled_pct,
    ),
    tile(
      watched ? "Memory" : "Peak memory",
      format.size(row.memory_bytes),
      outOf(row.memory_limit_bytes, format.size, "no limit"),
      row.memory_pct,
    ),
    tile("OOM kills", format.count(row.oom_kills), "in its life"),
  ];
  if (!watched)
    return [
      ...common,
      row.ended_ms &&
        tile("Lifetime", format.between(row.started_ms, row.ended_ms), `ended ${format.clock(row.ended_ms)}`),
    ];
  return [
    ...common,
    tile("Processes", format.count(snapshot?.pids), outOf(size.pids, format.count, "no limit")),
    tile(
      "Autoscale",
      SIGNALS[snapshot?.autoscale] ?? format.UNKNOWN,
      snapshot?.autoscale ? "on recent use" : "too few readings",
    ),
  ];
}

function facts({ record }) {
  const { usage, size, source } = record;
  const known = (value, spell) => value != null && spell(value);
  const rows = [
    ["Owner", record.owner],
    ["Workload", record.workload],
    ["Task", record.task],
    ["Node", record.node],
    ["Outcome", record.outcome],
    ["Started", format.date(record.started_at)],
    ["Ended", format.date(record.ended_at)],
    ["Cause", record.cause],
    ["Reason given by", WITNESSES[record.reason_source]],
    ["CPU time", known(usage.cpu_seconds, format.duration)],
    ["Busiest second", known(usage.cpu_peak_cores, format.cores)],
    ["Visible CPUs", known(size.visible_cpus, format.count)],
    [usage.memory_peak_sampled ? "Sampled peak" : "Peak with cache", known(usage.memory_peak_bytes, format.size)],
    ["Peak unreclaimable", known(usage.memory_unreclaimable_peak_bytes, format.size)],
    ["Read from", usage.source],
    ["Runtime", source.runtime],
    ["Image", source.image],
    ["Namespace", source.namespace],
    ["Pod", source.pod],
    ["Container", source.container],
    ["Container id", source.container_id],
    ...Object.entries(record.labels),
  ];
  return rows
    .filter(([, value]) => value)
    .map(([label, value]) =>
      html("div", {}, html("dt", {}, format.visible(label)), html("dd", {}, format.visible(value))),
    );
}

function about({ row, record, timestamp, problem }) {
  const sentences = row.ended_ms
    ? [`Ended ${format.age(row.ended_ms, timestamp)} ago.`, record.message]
    : [row.started_ms && `Started ${format.age(row.started_ms, timestamp)} ago.`];
  if (problem) sentences.push(`No full reading: ${problem}.`);
  if (!record.usage.exact) sentences.push("The figures are the last ones seen.");
  const runs = record.task && html("a", { href: link({ filter: term("task", record.task) }) }, "All runs of its task");
  return [format.visible(`${sentences.filter(Boolean).join(" ")} `), runs];
}

const line = (severity, what, beside, below) =>
  html(
    "li",
    {},
    mark(severity),
    html("span", {}, what),
    html("span", { class: "quiet when" }, beside),
    below && html("span", { class: "quiet life" }, below),
  );

function killLine({ at, process, cause, count, outlived }) {
  const name = process && `${process.certain ? "" : "Probably "}\`${process.name}\``;
  const notes = [
    cause,
    process?.pid && `pid ${process.pid}`,
    process?.memory_bytes && format.size(process.memory_bytes) + (process.certain ? "" : " or more"),
    count > 1 && `${count} kills counted`,
    outlived && "the sandbox lived on",
  ]
    .filter(Boolean)
    .join(" · ");
  return line(
    outlived ? "warning" : "critical",
    withCode(`${name ?? "A process"} was killed`),
    format.clock(at),
    notes,
  );
}

const stepLine = ({ index, name, started_at, ended_at, summary }) =>
  line(
    null,
    format.visible(`${index}. ${name}`),
    format.clock(started_at),
    withCode(ended_at ? summary : "It is under way."),
  );

function events({ steps, kills }) {
  const timed = [
    ...steps.map((step) => [step.started_at, stepLine(step)]),
    ...kills.map((kill) => [kill.at, killLine(kill)]),
  ];
  return timed.sort(([a], [b]) => Date.parse(a) - Date.parse(b)).map(([, item]) => item);
}

function programs({ processes, row }) {
  const whole = row.memory_limit_bytes ?? Math.max(...processes.map((each) => each.memory_bytes));
  return processes.map(({ name, count, memory_bytes, cpu_seconds }) =>
    line(null, [html("code", {}, format.visible(name)), count > 1 && ` × ${count}`], format.size(memory_bytes), [
      meter((100 * memory_bytes) / whole || 0),
      `${format.duration(cpu_seconds)} of CPU`,
    ]),
  );
}

// A section with nothing in it is left out.
function list(selector, items) {
  show($(selector), items);
  $(selector).closest("section").hidden = !items.length;
}

function whyNoHistory({ history, watched, record, problem }) {
  if (history.length || problem) return "";
  if (watched) return "The charts begin with the next reading.";
  return record.reason
    ? "Its readings over time are no longer kept. The figures cover its whole life."
    : "There are no live readings of it here. The figures are from its last saved record.";
}

export function drawSandbox(detail, others) {
  // The exporter soon lets an ended sandbox's history go, but whoever is reading it keeps it.
  const same = shown?.record.uid === detail.record.uid;
  if (same && detail.record.reason && !detail.history.length) detail = { ...detail, history: shown.history };
  shown = detail;

  const { record } = detail;
  const [name, state] = [format.visible(record.id), format.outcome(record) ?? record.phase];
  document.title = `${name} · sandbox-exporter`;
  show($("#name"), name);
  show($("#state"), state);
  $("#state").dataset.reason = state;
  show($("#about"), about(detail));
  show($("#story"), withCode(detail.story));
  $("#story").className = `card ${detail.row.severity ?? ""}`;
  show(
    $("#findings"),
    record.findings.length ? record.findings.map((finding) => findingItem(finding)) : allWell("No findings."),
  );
  list("#events", events(record));
  list("#programs", programs(detail));
  show($("#programs-when"), detail.processes_are_current ? "now" : "at its peak, and the busiest");
  list(
    "#others",
    runItems(others.slice(0, MOST_OTHERS), detail.timestamp, (row) => [row.node]),
  );
  show($("#all-runs"), others.length > MOST_OTHERS && "(show all)");
  $("#all-runs").href = link({ filter: `"${record.id}"` });
  show($("#figures"), figures(detail));
  drawHistory(detail);
  show($("#no-history"), whyNoHistory(detail));
  show($("#facts"), facts(detail));
}
