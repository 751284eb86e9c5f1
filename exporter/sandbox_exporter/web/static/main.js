// Asks the exporter once a second for what the address names, and says when it cannot.

import * as api from "./api.js";
import { $, show } from "./dom.js";
import { drawFleet } from "./fleet.js";
import * as format from "./format.js";
import * as place from "./place.js";
import * as route from "./route.js";
import { drawSandbox } from "./sandbox.js";
import { otherRuns, search } from "./search.js";

const INTERVAL_MS = 1000;
const TYPING_MS = 250;
const BAD_TOKEN = [400, 403, 431]; // one that is too long for a header, or whose role may not read

let turn = 0; // an answer to an earlier turn is dropped
let timer;
let lastAnswer;
let navigated = false;

function reveal(id) {
  if (id !== "fleet") place.leave();
  for (const link of document.querySelectorAll(".to-fleet")) link.href = place.lastAddress();
  for (const view of document.querySelectorAll("main, #sign-in")) view.hidden = view.id !== id;
}

function connection(state, label, notice = "") {
  document.body.dataset.connection = state;
  show($("#connection"), label);
  show($("#notice"), notice);
  $("#notice").hidden = !notice;
}

async function loadRun(uid) {
  const detail = await api.detail(uid);
  return { detail, others: await otherRuns(detail.record) };
}

async function load() {
  const address = route.current();
  if (address.run || address.sandbox) return loadRun(address.run || (await api.newestRecord(address.sandbox)).uid);
  const overview = await api.overview();
  if (overview.main && !location.hash) return loadRun(overview.main);
  return { overview, found: await search(address, overview) };
}

function draw({ overview, found, detail, others }) {
  lastAnswer = Date.now();
  connection("live", "Live");
  show($("#version"), (overview ?? detail).version);
  reveal(overview ? "fleet" : "sandbox");
  if (overview) {
    drawFleet(overview, found);
    place.arrive();
  } else {
    if (route.current().sandbox) route.amend({ run: detail.record.uid }); // a later run must not take its place
    drawSandbox(detail, others);
  }
  if (navigated && detail) {
    scrollTo(0, 0);
    $("#name").focus();
  }
  navigated = false;
}

function askForToken() {
  clearTimeout(timer);
  $("#refused").hidden = !api.hasToken();
  api.forgetToken();
  lastAnswer = undefined;
  document.title = "Token needed · sandbox-exporter";
  connection("locked", "Token needed");
  reveal("sign-in");
  $("#token").focus();
}

function fail(error) {
  const { sandbox, run } = route.current();
  if (error.status === 401 || (BAD_TOKEN.includes(error.status) && api.hasToken() && !lastAnswer)) return askForToken();
  if (error.status === 404 && (sandbox || run)) {
    connection("live", "Live");
    document.title = "No such sandbox · sandbox-exporter";
    $("#similar").hidden = !sandbox;
    $("#similar").href = route.link({ filter: sandbox });
    return reveal("missing");
  }
  const cause = error.status
    ? `The exporter answered ${error.status}: ${error.message}.`
    : "No answer from the exporter.";
  const since = lastAnswer ? ` These numbers are from ${format.clock(lastAnswer)}.` : "";
  connection("lost", "Connection lost", `${cause}${since} Trying again.`);
}

async function refresh() {
  clearTimeout(timer);
  const [mine, began] = [++turn, performance.now()];
  if (document.hidden && lastAnswer) return; // nobody is looking, and the exporter's CPU is the sandboxes'
  const next = await load().then(
    (answer) => () => draw(answer),
    (error) => () => fail(error),
  );
  if (mine !== turn) return;
  timer = setTimeout(refresh, Math.max(INTERVAL_MS - (performance.now() - began), INTERVAL_MS / 4));
  next();
}

$("#sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  api.keepToken($("#token").value.trim());
  $("#token").value = "";
  refresh();
});

// A link cannot carry the token.
$("#metrics").addEventListener("click", async (event) => {
  if (!api.hasToken()) return;
  event.preventDefault();
  try {
    const text = await (await api.request("metrics")).text();
    location.assign(URL.createObjectURL(new Blob([text], { type: "text/plain; charset=utf-8" })));
  } catch (error) {
    fail(error);
  }
});

$("#filter").addEventListener("input", ({ target }) => {
  route.amend({ filter: target.value, cursor: null });
  turn++;
  clearTimeout(timer);
  timer = setTimeout(refresh, TYPING_MS);
});

addEventListener("hashchange", () => {
  place.leave();
  navigated = true;
  refresh();
});
document.addEventListener("visibilitychange", refresh);
refresh();
