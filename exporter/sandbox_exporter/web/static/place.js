// Where the reader was in the fleet, so that a reload or a way back finds the same scroll and focus.

import { $ } from "./dom.js";
import { redrawRows } from "./table.js";

const KEY = "sandbox-exporter places";
const MOST = 20;
const BOXES = ["html", "#scroller", "#ends-box"];

const places = JSON.parse(sessionStorage.getItem(KEY)) ?? []; // the latest first
let address = null; // of the fleet, while it is in sight
let focus = null; // a selector

export const lastAddress = () => places[0]?.address || "#all";

export function leave() {
  if (address === null) return;
  const others = places.filter((place) => place.address !== address).slice(0, MOST);
  places.splice(0, places.length, { address, focus, tops: BOXES.map((box) => $(box).scrollTop) }, ...others);
  sessionStorage.setItem(KEY, JSON.stringify(places));
  address = null;
}

// After each drawing of the fleet.
export function arrive() {
  const isNew = address === null;
  address = location.hash || "#all";
  if (!isNew) return;
  const place = places.find((each) => each.address === address);
  BOXES.forEach((box, index) => ($(box).scrollTop = place?.tops[index] ?? 0));
  redrawRows();
  if (place?.focus) ($(place.focus) ?? $("#skip")).focus({ preventScroll: true });
}

$("#fleet").addEventListener("focusin", ({ target }) => {
  const name = ["id", "href", "value"].find((each) => target.hasAttribute(each));
  const within = target.parentElement.closest("[id]").id;
  focus = name && `#${within} [${name}="${CSS.escape(target.getAttribute(name))}"]`;
});
addEventListener("pagehide", leave);
history.scrollRestoration = "manual";
