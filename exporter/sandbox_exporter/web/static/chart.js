// One chart of snapshots over time.

import { html, svg } from "./dom.js";
import * as format from "./format.js";

export const LEFT = 56;
export const RIGHT = 8;
const BOTTOM = 20;
const STEPS = 22;
const SPACINGS = [1, 2, 5, 15, 30, 60, 120, 300, 600, 1800];
const LETTER_PX = 7;
const GAP_MS = 5000; // readings further apart are not joined

// The stretches of time in which a value is known.
function stretches(points, value) {
  const found = [];
  points.forEach((point, index) => {
    if (value(point) == null) return;
    const before = points[index - 1];
    if (!before || value(before) == null || point.timestamp - before.timestamp > GAP_MS) found.push([]);
    found.at(-1).push(point);
  });
  return found;
}

// A series `on` another is stacked on it.
function plot({ kind, value, on = () => 0, line }, points, x, y) {
  const top = (point) => (value(point) == null ? null : value(point) + (on(point) ?? 0));
  const trace = (stretch, level) => stretch.map((point) => `${x(point.timestamp)} ${y(level(point) ?? 0)}`);
  return stretches(points, top).flatMap((stretch) => [
    !line &&
      svg("path", {
        class: `area ${kind}`,
        d: `M${[...trace(stretch, top), ...trace(stretch, on).reverse()].join("L")}Z`,
      }),
    svg("path", { class: `line ${kind}`, d: `M${trace(stretch, top).join("L")}h0` }),
  ]);
}

function timeAxis(from, to, width, x, y) {
  const least = (100 * (to - from)) / width / 1000; // seconds between two labels
  const step = 1000 * (SPACINGS.find((each) => each > least) ?? 3600 * Math.ceil(least / 3600));
  const labels = [];
  for (let time = Math.ceil(from / step) * step; time <= to; time += step) {
    if (x(time) < width - 28) labels.push(svg("text", { x: x(time), y, "text-anchor": "middle" }, format.clock(time)));
  }
  return labels;
}

function legend({ series, spell }, point) {
  return series.map(({ kind, label, value }) =>
    html(
      "span",
      {},
      svg("svg", { width: 16, height: 8, "aria-hidden": "true" }, svg("path", { class: `line ${kind}`, d: "M1 4H15" })),
      html("span", { class: "quiet" }, label),
      html("b", {}, spell(value(point))),
    ),
  );
}

const fitted = (text, pixels) => {
  const room = Math.floor(pixels / LETTER_PX);
  return text.length <= room ? text : room < 2 ? "" : `${[...text].slice(0, room - 1).join("")}…`;
};

// A band under the plot for each step. Where there are no readings, its peak stands in for them.
function stepBands(steps, x, y, floor) {
  return steps.flatMap(({ from, to, label, peak }) => {
    const [left, width] = [x(from), Math.max(x(to) - x(from) - 1, 1)];
    return [
      peak && svg("rect", { class: "area first", x: left, width, y: y(peak), height: floor - y(peak) }),
      svg("rect", { class: "step", x: left, width, y: floor + 3, height: STEPS - 4, rx: 3 }, svg("title", {}, label)),
      svg("text", { class: "step-name", x: left + 4, y: floor + 16 }, fitted(label, width - 6)),
    ];
  });
}

// `rules` are levels such as a limit, `kills` are marks in time, and `cursor` is the point being read, if any.
export function chart(spec, { points, from, to, width, cursor }) {
  const { title, series, height, headroom, top, rules = [], kills = [], steps = [], spell } = spec;
  const floor = height - BOTTOM - (steps.length && STEPS);
  const x = (time) => Math.round(10 * (LEFT + (Math.max(time - from, 0) / (to - from)) * (width - LEFT - RIGHT))) / 10;
  const y = (level) => Math.round(10 * (floor - Math.min(level / top, 1.08) * (floor - headroom))) / 10;
  const across = (level, kind) => svg("path", { class: kind, d: `M${LEFT} ${y(level)}H${width - RIGHT}` });
  const down = (time, kind) => svg("path", { class: kind, d: `M${x(time)} ${Math.min(headroom, 13)}V${floor}` });
  const levels = [0, top / 2, top];
  const picture = svg(
    "svg",
    { width, height, role: "img", "aria-label": `${title} over ${format.between(from, to)}` },
    levels.map((level) => across(level, "grid")),
    levels.map((level) =>
      svg("text", { x: LEFT - 6, y: y(level) + 4, "text-anchor": "end" }, level ? spell(level) : "0"),
    ),
    timeAxis(from, to, width, x, height - 4),
    [...series].reverse().flatMap((each) => plot(each, points, x, y)),
    stepBands(steps, x, y, floor),
    rules.flatMap(({ kind, level, label }, index) => [
      across(level, `rule ${kind}`),
      svg("text", { class: "label", x: LEFT + 4 + 104 * index, y: y(level) - 5 }, label),
    ]),
    kills.flatMap(({ time, label }, index) => {
      const text = fitted(label, 150);
      const start = (each) => Math.max(x(each) + 5 - LETTER_PX * (text.length + 2), 0);
      const isCovered = index + 1 < kills.length && start(kills[index + 1].time) < x(time) + 10;
      return [
        down(time, "rule kill"),
        !isCovered && svg("text", { class: "label kill", x: x(time) + 5, y: 11, "text-anchor": "end" }, `${text} ✕`),
      ];
    }),
    cursor && down(cursor.timestamp, "cursor"),
  );
  const caption = html(
    "figcaption",
    {},
    html("h3", {}, title, cursor && html("span", { class: "quiet" }, ` ${format.clock(cursor.timestamp)}`)),
    spec.note && html("span", { class: "quiet" }, spec.note),
    points.length > 0 && legend(spec, cursor ?? points.at(-1)),
  );
  return html("figure", { class: "card", "data-key": title }, caption, picture);
}
