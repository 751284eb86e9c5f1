// The fleet: totals, what needs attention, and the recent ends.

import { $, html, show } from "./dom.js";
import * as format from "./format.js";
import { findingCard, mark, sandboxLink, tile } from "./parts.js";
import * as route from "./route.js";
import { drawTable } from "./table.js";

let overview;

function totals({ sandboxes, troubled, concerns, host, kill_window_seconds }) {
  const killed = concerns.find((concern) => concern.finding.id === "oom_sandbox_killed");
  const workloads = new Set(sandboxes.map((row) => row.workload)).size;
  return [
    tile("Running", format.count(sandboxes.length), `in ${format.counted(workloads, "workload")}`),
    tile("In trouble", format.count(troubled), "of those running"),
    tile("OOM-killed", killed ? tally(killed) : "0", `in the last ${format.duration(kill_window_seconds)}`),
    host.cpu_count && tile("Host CPU", format.percent(host.cpu_pct), `of ${format.cores(host.cpu_count)}`, host.cpu_pct),
    host.memory_size_bytes &&
      tile("Host memory", format.percent(host.memory_pct), `of ${format.size(host.memory_size_bytes)}`, host.memory_pct),
  ];
}

const tally = ({ count, capped }) => format.count(count) + (capped ? "+" : "");

function concernCard(concern) {
  const { finding, count } = concern;
  const all = { href: route.link({ filter: finding.id }), class: "tally", title: `Show all ${tally(concern)}` };
  return findingCard(finding, { subject: sandboxLink(concern), tally: count > 1 && html("a", all, `× ${tally(concern)}`) });
}

function endItem(row) {
  const limit = row.memory_limit_bytes ? ` of ${format.size(row.memory_limit_bytes)}` : "";
  const facts = [
    row.reason !== "OOMKilled" && row.severity && format.title(row.findings[0]),
    `ran ${format.between(row.started_ms, row.ended_ms)}`,
    row.memory_bytes != null && `peak ${format.size(row.memory_bytes)}${limit}`,
  ];
  return html(
    "li",
    { "data-key": row.uid },
    sandboxLink(row),
    html("span", { class: "reason", "data-reason": format.outcome(row) }, row.severity && mark(row.severity), format.outcome(row)),
    html("span", { class: "quiet" }, facts.filter(Boolean).join(" · ")),
    html("span", { class: "quiet" }, `${format.age(row.ended_ms, overview.timestamp)} ago`),
  );
}

function matcher(filter) {
  const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
  return ({ id, owner, workload, reason, severity, findings = [] }) => {
    const text = [id, owner, workload, reason, severity, ...findings, ...findings.map(format.title)].join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  };
}

function explainEmpty(selector, rows, all, none) {
  $(selector).hidden = rows.length > 0;
  show($(selector), all.length ? "None matches the filter." : none);
}

function drawLists() {
  const { filter = "" } = route.current();
  if ($("#filter").value !== filter) $("#filter").value = filter;
  const [rows, ends] = [overview.sandboxes, overview.ends].map((all) => (filter ? all.filter(matcher(filter)) : all));
  show($("#shown"), filter && `${format.count(rows.length)} of ${format.count(overview.sandboxes.length)}`);
  drawTable(rows, overview.timestamp);
  explainEmpty("#no-rows", rows, overview.sandboxes, "No sandbox is running. New ones appear here by themselves.");
  // The list holds still while it is being used, and is redrawn for a new filter.
  const list = $("#ends");
  if (list.dataset.filter === filter && ends.length && list.matches(":hover, :has(:focus-visible)")) return;
  list.dataset.filter = filter;
  show(list, ends.map(endItem));
  explainEmpty("#no-ends", ends, overview.ends, "None has ended yet.");
}

export function drawFleet(latest) {
  overview = latest;
  const name = format.visible(overview.host.name);
  document.title = `${overview.troubled ? `(${overview.troubled}) ` : ""}${name} · sandbox-exporter`;
  show($("#host"), html("span", { class: "quiet" }, "Sandboxes on "), name);
  show($("#totals"), totals(overview));
  show($("#concerns"), overview.concerns.map(concernCard));
  $("#calm").hidden = overview.concerns.length > 0;
  drawLists();
}

$("#filter").addEventListener("input", (event) => {
  route.amend({ filter: event.target.value });
  drawLists();
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target instanceof HTMLInputElement || $("#fleet").hidden) return;
  event.preventDefault();
  $("#filter").focus();
});
