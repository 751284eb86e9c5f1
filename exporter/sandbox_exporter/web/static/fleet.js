// The fleet: totals, what needs attention, and the recent ends.

import { $, html, show } from "./dom.js";
import * as format from "./format.js";
import { allWell, findingItem, mark, sandboxLink, tile } from "./parts.js";
import * as route from "./route.js";
import { drawTable } from "./table.js";

let overview;

function totals({ sandboxes, troubled, concerns, host, kill_window_seconds }) {
  const killed = concerns.find((concern) => concern.finding.id === "oom_sandbox_killed");
  const workloads = new Set(sandboxes.map((row) => row.workload)).size;
  return [
    tile("Running", format.count(sandboxes.length), `in ${format.counted(workloads, "workload")}`),
    tile("In trouble", format.count(troubled), `of ${format.count(sandboxes.length)}`),
    tile("OOM-killed", killed ? tally(killed) : "0", `last ${format.duration(kill_window_seconds)}`),
    host.cpu_count &&
      tile("Host CPU", format.percent(host.cpu_pct), `of ${format.cores(host.cpu_count)}`, host.cpu_pct),
    host.memory_size_bytes &&
      tile(
        "Host memory",
        format.percent(host.memory_pct),
        `of ${format.size(host.memory_size_bytes)}`,
        host.memory_pct,
      ),
  ];
}

const tally = ({ count, capped }) => format.count(count) + (capped ? "+" : "");

function concernItem(concern) {
  const { finding, count, capped } = concern;
  const others = html(
    "a",
    { href: route.link({ filter: finding.id }) },
    `and ${tally({ count: count - 1, capped })} more`,
  );
  return findingItem(finding, [sandboxLink(concern), count > 1 && others]);
}

function endItem(row) {
  const limit = row.memory_limit_bytes ? ` of ${format.size(row.memory_limit_bytes)}` : "";
  const peak = row.memory_bytes != null && `peak ${format.size(row.memory_bytes)}${limit}`;
  const finding = row.reason !== "OOMKilled" && row.severity && format.title(row.findings[0]);
  const facts = [`ran ${format.between(row.started_ms, row.ended_ms)}`, finding || peak];
  return html(
    "li",
    { "data-key": row.uid },
    mark(row.severity),
    sandboxLink(row),
    html("span", { "data-reason": format.outcome(row) }, format.outcome(row)),
    html("span", { class: "quiet when" }, `${format.age(row.ended_ms, overview.timestamp)} ago`),
    html("span", { class: "quiet life" }, facts.filter(Boolean).join(" · ")),
  );
}

function matcher(filter) {
  const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
  return ({ id, owner, workload, reason, severity, findings = [] }) => {
    const text = [id, owner, workload, reason, severity, ...findings, ...findings.map(format.title)]
      .join(" ")
      .toLowerCase();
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
  show(
    $("#concerns"),
    overview.concerns.length ? overview.concerns.map(concernItem) : allWell("Nothing needs attention."),
  );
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
