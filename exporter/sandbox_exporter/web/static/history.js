// A sandbox's timeline, its three other charts, and the cursor that reads one second in all of them.

import { chart, LEFT, RIGHT } from "./chart.js";
import { $, html, show } from "./dom.js";
import * as format from "./format.js";

const LEAST_SPAN_MS = 30_000;
const CARD_EDGES_PX = 30; // a figure's padding and border

const [box, moreBox] = [$("#charts"), $("#more-charts")];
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
    height: 130,
    headroom: 22,
    series: [{ kind: "first", label: "cores used", value }],
    top: limit ?? roomFor(highest(history, value), 1),
    rules: limit ? [{ kind: "limit", level: limit, label: `quota ${format.cores(limit)}` }] : [],
    spell: format.used,
  };
}

function killMarks({ record }, from) {
  const marks = record.kills.map(({ at, process }) => ({
    time: Date.parse(at),
    label: format.victim(process) ?? "OOM",
  }));
  const earlier = marks.filter(({ time }) => time < from).length;
  return { kills: marks.slice(earlier), note: earlier && `✕ ${format.counted(earlier, "earlier OOM kill")}` };
}

const stepMarks = ({ record, history }, from, to) =>
  record.steps
    .map(({ index, name, started_at, ended_at, usage }) => ({
      from: Date.parse(started_at),
      to: ended_at ? Math.min(Date.parse(ended_at), to) : to,
      label: format.visible(`${index}. ${name}`),
      peak: !history.length && usage.memory_peak_bytes,
    }))
    .filter((step) => step.to > from);

function timeline({ from, to }) {
  const { history, row, record } = detail;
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
    title: history.length ? "Memory" : "Peak memory of each step",
    height: 220,
    headroom: 30,
    series: known ? kinds.filter(Boolean) : [{ kind: "first", label: "used", value: bytes("mem_used_mib") }],
    top: limit
      ? Math.max(limit, peak ?? 0)
      : roomFor(Math.max(peak ?? 0, highest(history, bytes("mem_used_mib"))), format.MIB),
    rules: [
      limit && { kind: "limit", level: limit, label: `limit ${format.size(limit)}` },
      peak &&
        !(limit && Math.abs(peak - limit) < limit / 100) && {
          kind: "peak",
          level: peak,
          label: `peak ${format.size(peak)}`,
        },
    ].filter(Boolean),
    ...killMarks(detail, from),
    steps: stepMarks(detail, from, to),
    spell: format.size,
  };
}

const shares = (title, ...series) => ({ title, height: 130, headroom: 22, series, top: 100, spell: format.percent });

const specs = () => [
  cpu(detail),
  shares("Throttling", { kind: "second", label: "of its time", value: (point) => point.cpu_throttled_pct }),
  shares(
    "Pressure",
    { kind: "first", label: "CPU", value: (point) => point.pressure_cpu_pct, line: true },
    { kind: "second dashed", label: "memory", value: (point) => point.pressure_memory_pct, line: true },
    { kind: "third dotted", label: "I/O", value: (point) => point.pressure_io_pct, line: true },
  ),
];

// That of its readings or, where there are none, its whole life.
function span() {
  const { history, row, record, timestamp } = detail;
  const last = history.at(-1)?.timestamp ?? row.ended_ms ?? timestamp;
  const to = Math.max(last, row.ended_ms ?? 0, ...record.kills.map((kill) => Date.parse(kill.at)));
  const first = history[0]?.timestamp ?? row.started_ms ?? to;
  const from = first - row.started_ms < LEAST_SPAN_MS ? Math.min(row.started_ms, first) : first;
  return { from: Math.min(from, to - (row.ended_ms ? 1000 : LEAST_SPAN_MS)), to };
}

function nearest(time) {
  const away = (point) => Math.abs(point.timestamp - time);
  return detail.history.reduce((best, point) => (away(point) < away(best) ? point : best), detail.history[0]);
}

function draw() {
  if (!detail || !box.clientWidth) return;
  const frame = (parent) => ({
    points: detail.history,
    ...span(),
    width: Math.floor(parseFloat(getComputedStyle(parent).gridTemplateColumns)) - CARD_EDGES_PX,
    cursor: cursorAt && nearest(cursorAt),
  });
  const measured = ({ series }) => series.some(({ value }) => detail.history.some((point) => value(point) != null));
  const unmeasured = ({ title }) =>
    html(
      "figure",
      { class: "card", "data-key": title },
      html("h3", {}, title),
      html("p", { class: "empty" }, "Not measured here."),
    );
  show(box, chart(timeline(span()), frame(box)));
  if (moreBox.hidden) return;
  show(
    moreBox,
    specs().map((spec) => (measured(spec) ? chart(spec, frame(moreBox)) : unmeasured(spec))),
  );
}

export function drawHistory(latest) {
  detail = latest;
  moreBox.hidden = !detail.history.length;
  box.hidden = moreBox.hidden && !detail.record.steps.length;
  draw();
}

function moveCursor(time) {
  cursorAt = time;
  draw();
}

function follow({ target, clientX }) {
  const picture = target.closest("figure > svg")?.getBoundingClientRect();
  const { from, to } = span();
  moveCursor(picture ? from + ((clientX - picture.left - LEFT) / (picture.width - LEFT - RIGHT)) * (to - from) : null);
}

for (const each of [box, moreBox]) {
  each.addEventListener("pointermove", follow);
  for (const leaving of ["pointerleave", "blur"]) each.addEventListener(leaving, () => moveCursor(null));
}
box.addEventListener("keydown", ({ key }) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  const points = detail.history;
  if (step) moveCursor(points[points.indexOf(nearest(cursorAt ?? span().to)) + step]?.timestamp ?? cursorAt);
  else if (key === "Escape") moveCursor(null);
});
addEventListener("resize", draw);
