// The table of live sandboxes. Only the rows in sight are in the document, so its size costs nothing.

import { $, html, show } from "./dom.js";
import * as format from "./format.js";
import { mark, meter, sandboxLink } from "./parts.js";
import * as route from "./route.js";

const SPARE_ROWS = 10;
const names = new Intl.Collator("en", { numeric: true });

const against = (share, value, limit) =>
  html("span", { class: "use" }, meter(share), html("span", {}, value), html("span", { class: "quiet limit" }, limit));

const faint = (value, text) => html("span", { class: value ? null : "quiet" }, text);

// A row has a node only on a hub.
function findings({ titles = [], node }) {
  const worst = titles.length > 1 ? `${titles[0]} +${titles.length - 1}` : titles[0];
  return [
    node && html("span", { class: "quiet" }, format.visible(worst ? `${node} · ` : node)),
    worst && html("span", { title: titles.join(", ") }, worst),
  ];
}

// A column with no `by` keeps the server's order.
const COLUMNS = {
  name: {
    heading: "Sandbox",
    by: (row) => row.id,
    cell: (row) => [mark(row.severity), sandboxLink(row, starts)],
  },
  findings: { heading: "Findings", cell: findings },
  cpu: {
    heading: "CPU",
    more: " / quota",
    by: (row) => row.cpu_cores,
    cell: (row) =>
      against(
        row.cpu_pct,
        format.used(row.cpu_cores),
        row.cpu_limit_cores && `/ ${row.cpu_limit_cores.toFixed(3) * 1}`,
      ),
  },
  throttled: {
    heading: "Throttled",
    by: (row) => row.throttled_pct,
    cell: (row) => faint(row.throttled_pct, format.percent(row.throttled_pct)),
  },
  memory: {
    heading: "Memory",
    more: " / limit",
    by: (row) => row.memory_bytes,
    cell: (row) =>
      against(
        row.memory_pct,
        format.size(row.memory_bytes),
        row.memory_limit_bytes && `/ ${format.size(row.memory_limit_bytes)}`,
      ),
  },
  oom: { heading: "OOM", by: (row) => row.oom_kills, cell: (row) => faint(row.oom_kills, format.count(row.oom_kills)) },
  workload: {
    heading: "Workload",
    by: (row) => row.workload,
    cell: (row) =>
      html("span", { title: format.visible(`${row.owner} / ${row.workload}`) }, format.visible(row.workload)),
  },
  age: { heading: "Age", by: (row) => now - row.started_ms, cell: (row) => format.age(row.started_ms, now) },
};

let given = [];
let ordered = [];
let starts;
let now = 0;
let orderedFor; // the address

function order() {
  const { sort, reverse } = route.current();
  return { sort: Object.hasOwn(COLUMNS, sort) ? sort : "findings", reverse: Boolean(reverse) };
}

// Names run upwards and numbers downwards. An unknown value is last either way.
function sorted({ sort, reverse }) {
  const { by } = COLUMNS[sort];
  if (!by) return reverse ? [...given].reverse() : given;
  return [...given].sort((one, other) => {
    const [a, b] = [by(one), by(other)];
    if (a == null || b == null) return (a == null) - (b == null);
    return (typeof a === "string" ? names.compare(a, b) : b - a) * (reverse ? -1 : 1);
  });
}

function heading([key, column], { sort, reverse }) {
  const upwards = ["name", "workload"].includes(key) !== reverse;
  const direction = key === sort ? (upwards ? "ascending" : "descending") : null;
  const button = html("button", { value: key }, column.heading, html("span", { class: "limit" }, column.more));
  return html("th", { scope: "col", class: key, "aria-sort": direction }, button);
}

const gap = (key, rows) => html("tr", { class: "gap", "data-key": key, "aria-hidden": "true", share: rows });

export function redrawRows() {
  const height = parseFloat(getComputedStyle($("table")).getPropertyValue("--row"));
  const first = Math.max(Math.min(Math.floor($("#scroller").scrollTop / height), ordered.length) - SPARE_ROWS, 0);
  const inSight = ordered.slice(first, first + Math.ceil(innerHeight / height) + 2 * SPARE_ROWS);
  const rows = inSight.map((row, index) =>
    html(
      "tr",
      {
        class: row.severity,
        "data-key": row.uid,
        "data-findings": row.findings?.join(" "),
        "aria-rowindex": first + index + 2,
      },
      Object.entries(COLUMNS).map(([key, column]) => html("td", { class: key }, column.cell(row))),
    ),
  );
  show($("tbody"), gap("above", first), rows, gap("below", ordered.length - first - inSight.length));
}

function arrange() {
  const places = new Map(ordered.map((row, place) => [row.uid, place]));
  const fresh = sorted(order());
  // No row changes places under the pointer or the keyboard's focus.
  if (orderedFor === location.hash && $("tbody").matches(":hover, :has(:focus-visible)")) {
    ordered = [...fresh].sort((a, b) => (places.get(a.uid) ?? places.size) - (places.get(b.uid) ?? places.size));
  } else ordered = fresh;
  if (orderedFor !== location.hash) $("#scroller").scrollTop = 0;
  orderedFor = location.hash;
  $("table").setAttribute("aria-rowcount", ordered.length + 1);
  show(
    $("thead tr"),
    Object.entries(COLUMNS).map((column) => heading(column, order())),
  );
  redrawRows();
}

export function drawTable(rows, timestamp, sharedStarts) {
  [given, now, starts] = [rows, timestamp, sharedStarts];
  arrange();
}

$("thead").addEventListener("click", ({ target }) => {
  const chosen = target.closest("button")?.value;
  if (!chosen) return;
  const { sort, reverse } = order();
  route.amend({ sort: chosen, reverse: chosen === sort && !reverse && "1" });
  arrange();
});
$("#scroller").addEventListener("scroll", redrawRows, { passive: true });
