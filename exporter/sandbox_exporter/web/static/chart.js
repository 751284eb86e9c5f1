// One chart of snapshots over time.

import { html, svg } from "./dom.js";
import * as format from "./format.js";

export const LEFT = 56;
export const RIGHT = 8;
const BOTTOM = 20;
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
  const step = 1000 * ([15, 30, 60, 120, 300, 600].find((each) => (each * 1000 * width) / (to - from) > 100) ?? 1800);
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

// `rules` are levels such as a limit, `kills` are times, and `cursor` is the point being read, if any.
export function chart(spec, { points, from, to, width, cursor }) {
  const { title, series, height, headroom, top, rules = [], kills = [], spell } = spec;
  const floor = height - BOTTOM;
  const x = (time) => Math.round(10 * (LEFT + ((time - from) / (to - from)) * (width - LEFT - RIGHT))) / 10;
  const y = (level) => Math.round(10 * (floor - Math.min(level / top, 1.08) * (floor - headroom))) / 10;
  const across = (level, kind) => svg("path", { class: kind, d: `M${LEFT} ${y(level)}H${width - RIGHT}` });
  const down = (time, kind) => svg("path", { class: kind, d: `M${x(time)} ${Math.min(headroom, 13)}V${floor}` });
  const levels = [0, top / 2, top];
  const picture = svg(
    "svg",
    { width, height, role: "img", "aria-label": `${title} over the last ${format.between(from, to)}` },
    levels.map((level) => across(level, "grid")),
    levels.map((level) =>
      svg("text", { x: LEFT - 6, y: y(level) + 4, "text-anchor": "end" }, level ? spell(level) : "0"),
    ),
    timeAxis(from, to, width, x, height - 4),
    [...series].reverse().flatMap((each) => plot(each, points, x, y)),
    rules.flatMap(({ kind, level, label }, index) => [
      across(level, `rule ${kind}`),
      svg("text", { class: "label", x: LEFT + 4 + 104 * index, y: y(level) - 5 }, label),
    ]),
    kills.flatMap((time, index) => [
      down(time, "rule kill"),
      !(x(kills[index + 1]) - x(time) < 44) &&
        svg("text", { class: "label kill", x: x(time) + 5, y: 11, "text-anchor": "end" }, "OOM ✕"),
    ]),
    cursor && down(cursor.timestamp, "cursor"),
  );
  const caption = html(
    "figcaption",
    {},
    html("h3", {}, title, cursor && html("span", { class: "quiet" }, ` ${format.clock(cursor.timestamp)}`)),
    legend(spec, cursor ?? points.at(-1)),
  );
  return html("figure", { class: "card", "data-key": title }, caption, picture);
}
