// One run of one sandbox, live or ended.

import { $, html, show } from "./dom.js";
import * as format from "./format.js";
import { drawHistory } from "./history.js";
import { allWell, findingItem, tile } from "./parts.js";

const SIGNALS = { up: "↑ Up", hold: "→ Hold", down: "↓ Down" };
const WITNESSES = { cgroup: "its cgroup", runtime: "the runtime", supervisor: "its supervisor" };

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
      `${format.duration(usage.cpu_throttled_seconds)} in all`,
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
    ["Started", format.date(record.started_at)],
    ["Ended", format.date(record.ended_at)],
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

function story({ row, record, timestamp, problem }) {
  const sentences = row.ended_ms
    ? [`Ended ${format.age(row.ended_ms, timestamp)} ago.`, record.message]
    : [row.started_ms && `Started ${format.age(row.started_ms, timestamp)} ago.`];
  if (problem) sentences.push(`No full reading: ${problem}.`);
  if (!record.usage.exact) sentences.push("The figures are the last ones seen.");
  return format.visible(sentences.filter(Boolean).join(" "));
}

function whyNoHistory({ history, watched, record, problem }) {
  if (history.length || problem) return "";
  if (watched) return "The charts begin with the next reading.";
  return record.reason
    ? "No charts: history is kept only briefly after an end. These figures cover its whole life."
    : "No charts: this exporter does not watch it. The figures are from its last saved record.";
}

export function drawSandbox(detail) {
  // The exporter soon lets an ended sandbox's history go, but whoever is reading it keeps it.
  const same = shown?.record.uid === detail.record.uid;
  if (same && detail.record.reason && !detail.history.length)
    detail = { ...detail, history: shown.history, kills_ms: shown.kills_ms };
  shown = detail;

  const { record } = detail;
  const [name, state] = [format.visible(record.id), format.outcome(record) ?? record.phase];
  document.title = `${name} · sandbox-exporter`;
  show($("#name"), name);
  show($("#state"), state);
  $("#state").dataset.reason = state;
  show($("#story"), story(detail));
  show(
    $("#findings"),
    record.findings.length ? record.findings.map((finding) => findingItem(finding)) : allWell("No findings."),
  );
  show($("#figures"), figures(detail));
  drawHistory(detail);
  show($("#no-history"), whyNoHistory(detail));
  show($("#facts"), facts(detail));
}
