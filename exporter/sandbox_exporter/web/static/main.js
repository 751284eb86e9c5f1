// Asks the exporter once a second for what the address names, and says when it cannot.

import * as api from "./api.js";
import { $, show } from "./dom.js";
import { drawFleet } from "./fleet.js";
import * as format from "./format.js";
import * as route from "./route.js";
import { drawSandbox } from "./sandbox.js";

const INTERVAL_MS = 1000;

let turn = 0; // an answer to an earlier turn is dropped
let timer;
let lastAnswer;
let navigated = false;

function reveal(id) {
  for (const view of document.querySelectorAll("main, #sign-in")) view.hidden = view.id !== id;
}

function connection(state, label, notice = "") {
  document.body.dataset.connection = state;
  show($("#connection"), label);
  show($("#notice"), notice);
  $("#notice").hidden = !notice;
}

async function load() {
  const { sandbox, run } = route.current();
  if (run || sandbox) return { detail: await api.detail(run || (await api.newestRecord(sandbox)).uid) };
  const overview = await api.overview();
  return overview.main && !location.hash ? { detail: await api.detail(overview.main) } : { overview };
}

function draw({ overview, detail }) {
  lastAnswer = Date.now();
  connection("live", "Live");
  show($("#version"), (overview ?? detail).version);
  reveal(overview ? "fleet" : "sandbox");
  if (overview) drawFleet(overview);
  else drawSandbox(detail);
  if (navigated && detail) {
    scrollTo(0, 0);
    $("#name").focus();
  } else if (navigated && route.current().filter) $(".columns").scrollIntoView({ block: "nearest" });
  navigated = false;
}

function askForToken() {
  clearTimeout(timer);
  $("#refused").hidden = !api.hasToken();
  api.forgetToken();
  connection("locked", "Token needed");
  reveal("sign-in");
  $("#token").focus();
}

function fail(error) {
  const { sandbox, run } = route.current();
  if (error.status === 401) return askForToken();
  if (error.status === 404 && (sandbox || run)) {
    connection("live", "Live");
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

addEventListener("hashchange", () => {
  navigated = true;
  refresh();
});
document.addEventListener("visibilitychange", refresh);
refresh();
