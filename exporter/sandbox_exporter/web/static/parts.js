// The pieces that both views use.

import { html } from "./dom.js";
import * as format from "./format.js";
import { link } from "./route.js";

// Each severity has a shape of its own, so colour is never the only signal.
export const mark = (severity) => html("span", { class: `mark ${severity}`, role: "img", "aria-label": severity });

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

export const findingCard = (finding, { tally, subject } = {}) =>
  html(
    "article",
    { class: `card finding ${finding.severity}`, "data-key": finding.id },
    html("h3", {}, mark(finding.severity), format.title(finding.id), tally),
    html(
      "div",
      {},
      html("p", {}, subject && [subject, " "], finding.evidence),
      html("p", { class: "quiet" }, withCode(finding.action)),
    ),
  );
