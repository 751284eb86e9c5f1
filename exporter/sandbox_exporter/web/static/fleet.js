// The fleet: totals, what needs attention, and the recent ends; or what a filter matches.

import { $, html, show } from "./dom.js";
import * as format from "./format.js";
import { allWell, findingItem, runItems, sandboxLink, sharedStarts, tile, withCode } from "./parts.js";
import * as route from "./route.js";
import { matcher } from "./search.js";
import { drawTable } from "./table.js";

const HINT = "Narrow it with `owner:`, `workload:`, `task:`, `node:`, `cause:`, `label:KEY=VALUE` or `since:2h`.";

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

function concernItem(concern, starts) {
  const { finding, count, capped } = concern;
  const others = html(
    "a",
    { href: route.link({ filter: finding.id }) },
    `and ${tally({ count: count - 1, capped })} more`,
  );
  return findingItem(finding, [sandboxLink(concern, starts), count > 1 && others]);
}

// The list holds still under a mouse or the keyboard's focus, and says so. A finger's tap leaves nothing behind.
function drawEnds({ ends, timestamp, mode }) {
  const list = $("#ends");
  const inUse = matchMedia("(hover: hover)").matches ? ":hover, :has(:focus-visible)" : ":has(:focus-visible)";
  $("#paused").hidden = !(list.dataset.shows === "ends" && list.matches(inUse));
  if (!$("#paused").hidden) return;
  list.dataset.shows = "ends";
  show(
    list,
    runItems(ends, timestamp, (row) => [mode === "hub" && row.node]),
  );
}

// Gives the running sandboxes that match, and draws the rest.
function drawMatches(overview, found, { filter, cursor }) {
  const [matches, uids] = [matcher(filter, overview), new Set(found.rows.map((row) => row.uid))];
  const running = cursor ? [] : overview.sandboxes.filter((row) => uids.has(row.uid) || matches(row));
  const recent = cursor || found.next ? [] : overview.ends.filter((row) => matches(row) && !uids.has(row.uid));
  const live = new Set(overview.sandboxes.map((row) => row.uid));
  const time = (row) => row.ended_ms ?? row.started_ms;
  const rows = [...recent, ...found.rows.filter((row) => !live.has(row.uid))].sort((a, b) => time(b) - time(a));
  const names = (row) => [`${row.owner} / ${row.workload}`, row.task, overview.mode === "hub" && row.node];
  const page = (text, to) => html("a", { id: text, href: route.link({ ...route.current(), cursor: to }) }, text);
  $("#ends").dataset.shows = "matches";
  $("#paused").hidden = true;
  show($("#ends"), runItems(rows, overview.timestamp, names));
  show($("#pages"), cursor && page("Newest"), found.next && page("Older", found.next));
  const count = `${format.count(running.length)} of ${format.count(overview.sandboxes.length)}`;
  const inSight = cursor ? "" : ` Of the running sandboxes, ${count} match.`;
  show($("#searched"), html("p", {}, found.said + inSight), html("p", { class: "hint" }, withCode(HINT)));
  show($("#shown"), count);
  return running;
}

// `found` is the answer of `search`.
export function drawFleet(overview, found) {
  const address = route.current();
  const name = overview.mode === "hub" ? "all nodes" : format.visible(overview.host.name);
  document.title = `${overview.troubled ? `(${overview.troubled}) ` : ""}${name} · sandbox-exporter`;
  show($("#host"), html("span", { class: "quiet" }, "Sandboxes on "), name);
  if ($("#filter").value !== (address.filter ?? "")) $("#filter").value = address.filter ?? "";
  $("#fleet").classList.toggle("searching", Boolean(found));
  show($("#totals"), totals(overview));
  const starts = sharedStarts([...overview.sandboxes, ...overview.ends]);
  const concerns = overview.concerns.map((concern) => concernItem(concern, starts));
  show($("#concerns"), concerns.length ? concerns : allWell("Nothing needs attention."));
  const running = found ? drawMatches(overview, found, address) : overview.sandboxes;
  if (!found) drawEnds(overview);
  $("#running-part").hidden = Boolean(found) && !running.length;
  $("#no-rows").hidden = running.length > 0;
  drawTable(running, overview.timestamp, starts);
  $("#as-of").hidden = overview.mode !== "hub";
  show($("#ended"), found ? "Records" : "Recent ends");
  show($("#no-ends"), found ? "No ended sandbox matches." : "No sandbox has ended yet.");
  $("#no-ends").hidden = $("#ends").hasChildNodes();
}

$("#skip").addEventListener("click", () => $("#ended").focus());
$("tbody").addEventListener("keydown", ({ key }) => key === "Escape" && $("#ended").focus());

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target instanceof HTMLInputElement || $("#fleet").hidden) return;
  event.preventDefault();
  $("#filter").focus();
});
