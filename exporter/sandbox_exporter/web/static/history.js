// A sandbox's four charts, and the cursor that reads one second in all of them.

import { chart, LEFT, RIGHT } from "./chart.js";
import { $, html, show } from "./dom.js";
import * as format from "./format.js";

const LEAST_SPAN_MS = 30_000;
const CARD_EDGES_PX = 30; // a figure's padding and border

const box = $("#charts");
let detail;
let cursorAt = null;

const bytes = (key) => (point) => (point[key] == null ? null : point[key] * format.MIB);
const highest = (points, value) => Math.max(0, ...points.map((point) => value(point) ?? 0));
const roomFor = (value, least) => Math.max(2 ** Math.ceil(Math.log2(value)), least);

function cpu({ history, row }) {
  const value = (point) => point.cpu_used_cores;
  const limit = row.cpu_limit_cores;
  return {
    title: "CPU",
    height: 200,
    headroom: 30,
    series: [{ kind: "first", label: "cores used", value }],
    top: limit ?? roomFor(highest(history, value), 1),
    rules: limit ? [{ kind: "limit", level: limit, label: `quota ${format.cores(limit)}` }] : [],
    spell: format.used,
  };
}

function memory({ history, row, record, kills_ms }) {
  const held = bytes("mem_unreclaimable_mib");
  const [limit, peak] = [row.memory_limit_bytes, record.usage.memory_peak_bytes];
  const kinds = [
    { kind: "first", label: "unreclaimable", value: held },
    { kind: "cache", label: "cache", value: bytes("mem_cache_mib"), on: held },
    highest(history, bytes("mem_swap_mib")) && {
      kind: "second",
      label: "swap",
      value: bytes("mem_swap_mib"),
      line: true,
    },
  ];
  const known = history.some((point) => held(point) != null);
  return {
    title: "Memory",
    height: 200,
    headroom: 30,
    series: known ? kinds.filter(Boolean) : [{ kind: "first", label: "used", value: bytes("mem_used_mib") }],
    top: limit
      ? Math.max(limit, peak ?? 0)
      : roomFor(Math.max(peak ?? 0, highest(history, bytes("mem_used_mib"))), format.MIB),
    rules: [
      limit && { kind: "limit", level: limit, label: `limit ${format.size(limit)}` },
      peak && { kind: "peak", level: peak, label: `peak ${format.size(peak)}` },
    ].filter(Boolean),
    kills: kills_ms,
    spell: format.size,
  };
}

const shares = (title, ...series) => ({ title, height: 110, headroom: 8, series, top: 100, spell: format.percent });

const specs = () => [
  cpu(detail),
  shares("Throttling", { kind: "second", label: "of its time", value: (point) => point.cpu_throttled_pct }),
  memory(detail),
  shares(
    "Pressure",
    { kind: "first", label: "CPU", value: (point) => point.pressure_cpu_pct, line: true },
    { kind: "second dashed", label: "memory", value: (point) => point.pressure_memory_pct, line: true },
    { kind: "third dotted", label: "I/O", value: (point) => point.pressure_io_pct, line: true },
  ),
];

function span() {
  const to = Math.max(detail.history.at(-1).timestamp, detail.row.ended_ms ?? 0, ...detail.kills_ms);
  return { from: Math.min(detail.history[0].timestamp, to - LEAST_SPAN_MS), to };
}

function nearest(time) {
  const away = (point) => Math.abs(point.timestamp - time);
  return detail.history.reduce((best, point) => (away(point) < away(best) ? point : best));
}

function draw() {
  if (!detail?.history.length || !box.clientWidth) return;
  const width = Math.floor(parseFloat(getComputedStyle(box).gridTemplateColumns)) - CARD_EDGES_PX;
  const frame = { points: detail.history, ...span(), width, cursor: cursorAt && nearest(cursorAt) };
  const measured = ({ series }) => series.some(({ value }) => detail.history.some((point) => value(point) != null));
  const unmeasured = ({ title }) =>
    html(
      "figure",
      { class: "card", "data-key": title },
      html("h3", {}, title),
      html("p", { class: "empty" }, "Not measured here."),
    );
  show(
    box,
    specs().map((spec) => (measured(spec) ? chart(spec, frame) : unmeasured(spec))),
  );
}

export function drawHistory(latest) {
  detail = latest;
  box.hidden = !detail.history.length;
  draw();
}

function moveCursor(time) {
  cursorAt = time;
  draw();
}

box.addEventListener("pointermove", ({ target, clientX }) => {
  const picture = target.closest("figure > svg")?.getBoundingClientRect();
  const { from, to } = span();
  moveCursor(picture ? from + ((clientX - picture.left - LEFT) / (picture.width - LEFT - RIGHT)) * (to - from) : null);
});
box.addEventListener("keydown", ({ key }) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  const points = detail.history;
  if (step) moveCursor(points[points.indexOf(nearest(cursorAt ?? span().to)) + step]?.timestamp ?? cursorAt);
  else if (key === "Escape") moveCursor(null);
});
for (const leaving of ["pointerleave", "blur"]) box.addEventListener(leaving, () => moveCursor(null));
addEventListener("resize", draw);
