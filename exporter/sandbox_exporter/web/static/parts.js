// The pieces that both views use.

import { html } from "./dom.js";
import * as format from "./format.js";
import { link } from "./route.js";

// Each severity has a shape of its own, so colour is never the only signal.
export const mark = (severity) =>
  html("span", severity ? { class: `mark ${severity}`, role: "img", "aria-label": severity } : { class: "mark" });

export const meter = (share) => html("span", { class: share == null ? "meter none" : "meter", share: share ?? 0 });

const SHORT_NAME = 20;

// Gives, for each of these names, how much of its start it shares with another.
export function sharedStarts(rows) {
  const names = [...new Set(rows.map((row) => row.id))].sort();
  const shared = (name, other = "") => {
    let length = 0;
    while (length < name.length && name[length] === other[length]) length++;
    return length;
  };
  return new Map(names.map((name, at) => [name, Math.max(shared(name, names[at - 1]), shared(name, names[at + 1]))]));
}

// Where a name does not fit, the start that it shares with others is cut first.
export function sandboxLink({ id, uid }, starts) {
  const name = format.visible(id);
  const cut = id.length > SHORT_NAME ? id.slice(0, starts?.get(id) ?? 0).search(/[^\s_./-]{0,8}$/u) : 0;
  const parts = cut > 4 ? [id.slice(0, cut), id.slice(cut)] : [id];
  return html(
    "a",
    { href: link({ sandbox: id, run: uid }), title: name, "aria-label": name, class: "name" },
    parts.map((part) => html("span", {}, format.visible(part))),
  );
}

// The keys of a row that `runItems` and the filter read.
export function rowOf(record) {
  const findings = record.findings.filter((finding) => finding.severity !== "info");
  const [kill, time] = [record.kills.at(-1), (text) => (text ? Date.parse(text) : null)];
  return {
    ...record,
    pod: record.source.pod,
    started_ms: time(record.started_at),
    ended_ms: time(record.ended_at),
    process: ["OOMKilled", "Failed"].includes(record.reason) && !kill?.outlived && format.victim(kill?.process),
    memory_bytes: record.usage.memory_peak_bytes,
    memory_limit_bytes: record.size.memory_bytes,
    severity: findings[0]?.severity,
    findings: findings.map((finding) => finding.id),
    titles: findings.map((finding) => finding.title || finding.id),
  };
}

// `more` gives further facts about a row.
export function runItems(rows, now, more = () => []) {
  const starts = sharedStarts(rows);
  return rows.map((row) => {
    const limit = row.memory_limit_bytes ? ` of ${format.size(row.memory_limit_bytes)}` : "";
    const peak = row.memory_bytes != null && `peak ${format.size(row.memory_bytes)}${limit}`;
    const finding = row.reason !== "OOMKilled" && row.titles?.[0];
    const ran = row.ended_ms && `ran ${format.between(row.started_ms, row.ended_ms)}`;
    const facts = [row.cause, row.process, ran, finding || peak, ...more(row)].filter(Boolean);
    const [state, time] = [format.outcome(row) ?? row.phase, row.ended_ms ?? row.started_ms];
    return html(
      "li",
      { "data-key": row.uid },
      mark(row.severity),
      sandboxLink(row, starts),
      html("span", { class: "quiet when", title: format.date(time) }, time && `${format.age(time, now)} ago`),
      html(
        "span",
        { class: "quiet life" },
        html("span", { "data-reason": state }, state),
        facts.flatMap((fact) => [" · ", html("span", {}, format.visible(fact))]),
      ),
    );
  });
}

export const tile = (label, value, note, share) =>
  html(
    "div",
    { class: "card tile", "data-key": label },
    html("span", { class: "quiet" }, label),
    html("span", { class: "figure" }, value),
    share != null && meter(share),
    html("span", { class: "quiet note" }, note),
  );

export const withCode = (text) =>
  format
    .visible(text)
    .split("`")
    .map((part, index) => (index % 2 ? html("code", {}, part) : part));

// `subject` says whose it is, where that is not plain.
export const findingItem = (finding, subject) =>
  html(
    "article",
    { class: `finding ${finding.severity}`, "data-key": finding.id },
    html("h3", {}, mark(finding.severity), finding.title || finding.id),
    subject && html("div", { class: "subject" }, subject),
    html(
      "div",
      { class: "words" },
      html("p", {}, withCode(finding.evidence)),
      html("p", { class: "action quiet" }, withCode(finding.action)),
    ),
  );

export const allWell = (text) =>
  html("p", { class: "well", "data-key": "well" }, html("span", { class: "good", "aria-hidden": "true" }, "✓ "), text);
