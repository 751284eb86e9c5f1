// The pieces that both views use.

import { html } from "./dom.js";
import * as format from "./format.js";
import { link } from "./route.js";

// Each severity has a shape of its own, so colour is never the only signal.
export const mark = (severity) =>
  html("span", severity ? { class: `mark ${severity}`, role: "img", "aria-label": severity } : { class: "mark" });

export const meter = (share) => html("span", { class: share == null ? "meter none" : "meter", share: share ?? 0 });

export function sandboxLink({ id, uid }) {
  const name = format.visible(id);
  return html("a", { href: link({ sandbox: id, run: uid }), title: name, class: "name" }, name);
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

const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part));

// `subject` says whose it is, where that is not plain.
export const findingItem = (finding, subject) =>
  html(
    "article",
    { class: `finding ${finding.severity}`, "data-key": finding.id },
    html("h3", {}, mark(finding.severity), format.title(finding.id)),
    subject && html("div", { class: "subject" }, subject),
    html("p", { class: "evidence" }, finding.evidence),
    html("p", { class: "action quiet" }, withCode(finding.action)),
  );

export const allWell = (text) =>
  html("p", { class: "well", "data-key": "well" }, html("span", { class: "good", "aria-hidden": "true" }, "✓ "), text);
