// The filter: which rows in sight it keeps, and what it asks of the stored records.

import * as api from "./api.js";
import * as format from "./format.js";
import { rowOf } from "./parts.js";

const KEYS = ["owner", "workload", "task", "node", "reason", "cause", "label", "since", "until"];
const KEEP_MS = 5000; // records are asked for less often than the overview
const REST = 20; // and a slow answer is kept for this many times as long as it took
// A plain word is tried as each of these in turn, until one finds records.
const MEANINGS = {
  q: "an id, pod or task that starts with",
  workload: "the workload",
  owner: "the owner",
};

const kept = new Map();

// `terms` are [key, value] pairs. The name of a reason or a cause needs no key.
function parse(filter, { reasons, causes }) {
  const [terms, words] = [[], []];
  for (const token of filter.match(/(?:"[^"]*"|\S)+/g) ?? []) {
    const word = token.replace(/^(\w+:)?"(.+)"$/, "$1$2");
    const [, key, value] = word.match(/^(\w+):(.*)$/) ?? [];
    const among = (names) => names.find((name) => name.toLowerCase() === word.toLowerCase());
    if (KEYS.includes(key)) {
      if (value) terms.push([key, value]);
    } else if (among(reasons)) terms.push(["reason", among(reasons)]);
    else if (among(causes)) terms.push(["cause", among(causes)]);
    else words.push(word);
  }
  return { terms, words };
}

function contains(row, words) {
  const names = [row.id, row.pod, row.task, row.owner, row.workload, row.node, row.reason, row.cause, row.process];
  const text = [...names, row.severity, row.findings, row.titles].flat().join(" ").toLowerCase();
  return words.every((word) => text.includes(word.toLowerCase()));
}

// Only the exporter can judge a label or a time, so with such a term the rows in sight match nothing by themselves.
export function matcher(filter, overview) {
  const { terms, words } = parse(filter, overview);
  return (row) => contains(row, words) && terms.every(([key, value]) => row[key] === value);
}

async function ask({ terms, words: [word, ...others] }, cursor) {
  const fixed = cursor ? [...terms, ["cursor", cursor]] : terms;
  const keys = word ? Object.keys(MEANINGS).filter((key) => !terms.some(([given]) => given === key)) : [null];
  let page, tried;
  for (const key of keys) {
    page = await api.records(key ? [...fixed, [key, word]] : fixed);
    tried = page.records.length ? [key] : keys;
    if (page.records.length) break;
  }
  const conditions = [
    word && tried.map((key) => `${MEANINGS[key]} “${word}”`).join(", or "),
    ...terms.map(([key, value]) => `${key} “${value}”`),
  ];
  const narrowed = others.length ? ` Each page shows only those that also contain “${others.join("” and “")}”.` : "";
  return {
    rows: page.records.map(rowOf).filter((row) => contains(row, others)),
    next: page.next,
    said: format.visible(`Searched all stored records for ${conditions.filter(Boolean).join("; ")}.${narrowed}`),
  };
}

// An answer is kept for a while under its name, as long as the question stays the same.
async function remembered(name, question, answer) {
  const last = kept.get(name);
  if (last?.question === question && performance.now() < last.until) return last.value;
  const began = performance.now();
  const value = await answer();
  kept.set(name, { question, value, until: began + Math.max(KEEP_MS, REST * (performance.now() - began)) });
  return value;
}

// Gives { rows, next, said }, or null where there is nothing to search for.
export async function search({ filter = "", cursor }, overview) {
  const query = parse(filter, overview);
  if (!query.terms.length && !query.words.length) return null;
  return remembered("search", JSON.stringify([filter, cursor]), () =>
    ask(query, cursor).catch((error) => {
      if (error.status !== 400) throw error;
      return { rows: [], said: format.visible(`The stored records were not searched: ${error.message}.`) };
    }),
  );
}

export const otherRuns = ({ id, uid }) =>
  remembered("runs", uid, async () => {
    const { records } = await api.records({ q: id, limit: 200 });
    return records.filter((each) => each.id === id && each.uid !== uid).map(rowOf);
  });

export const term = (key, value) => `${key}:${/\s/.test(value) ? `"${value}"` : value}`;
