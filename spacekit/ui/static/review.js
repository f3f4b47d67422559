// Go through the proposals by keyboard, and select many.
//
// A key takes its row at the moment when it is pressed: the one that has the focus and is in view. The
// focus moves on at once, so keys that follow need not wait for the server.

import { showProblem } from "./messages.js";
import { makeRoomForResult } from "./sending.js";

const rows = () => [...document.querySelectorAll("[data-proposal]")];
const boxOf = (row) => row.querySelector("[type=checkbox]");
const focusedRow = () => document.activeElement.closest("[data-proposal]");
/** For each row, the form that last sent a decision on it. */
const deciders = new WeakMap();
const isOpen = (row) => !deciders.get(row)?.hasAttribute("aria-busy");
/** The page scrolls to the focus only for someone who goes by the keys. */
let usesKeys = false;

/** Where a row's text is, and the height of the window above the messages. */
function placeOf(row) {
  const { top, bottom, height } = row.querySelector(".text").getBoundingClientRect();
  return { top, bottom, height, room: document.getElementById("messages").getBoundingClientRect().top };
}

/** All of its text, or of one that is higher than the window, the end. */
function isInView(row) {
  const { top, bottom, height, room } = placeOf(row);
  return bottom > 0 && bottom <= room && (top >= 0 || height > room);
}

function reveal(row) {
  const { top, bottom, height, room } = placeOf(row);
  const isBeingRead = height > room && top <= 0 && bottom > 0;
  if (!isInView(row) && !isBeingRead) scrollBy(0, top - Math.max(room - height, 0) / 3);
}

function focus(row) {
  row?.focus({ preventScroll: true });
  if (row && usesKeys) reveal(row);
}

function step(row, by) {
  const all = rows().filter((one) => one === row || isOpen(one));
  focus(row ? all[all.indexOf(row) + by] : (all.find((one) => placeOf(one).top >= 0) ?? all.at(-1)));
}

function refuse(why) {
  makeRoomForResult();
  showProblem(null, `That key did nothing: ${why}`);
}

/** `act`, unless the person may not have the row before their eyes. */
const onSeenRow = (act) => (row) => {
  if (!row) return refuse("no proposal has the focus. Press j.");
  if (!isOpen(row)) return refuse("this proposal is being decided already.");
  if (isInView(row)) return act(row);
  refuse("the proposal was not in view. Read it to its end, and press the key again.");
  reveal(row);
};

function decide(row, verdict) {
  const button = row.querySelector(`button[value=${verdict}]`);
  if (button) button.click();
  else refuse("this proposal can only be rejected.");
}

function decideSelected(verdict) {
  const form = document.getElementById("picked");
  if (form.hasAttribute("aria-busy")) refuse("the last selection is still being decided.");
  else form.querySelector(`button[value=${verdict}]`).click();
}

function correct(row) {
  row.querySelector("details").open = true;
  row.querySelector("textarea").focus();
}

const MOVES = { j: (row) => step(row, 1), k: (row) => step(row, -1) };
const CHANGES = {
  x: onSeenRow((row) => boxOf(row).click()),
  e: onSeenRow(correct),
  a: onSeenRow((row) => decide(row, "approved")),
  r: onSeenRow((row) => decide(row, "rejected")),
  "Shift a": () => decideSelected("approved"),
  "Shift r": () => decideSelected("rejected"),
};

document.addEventListener("keydown", (event) => {
  const [{ target, key }, row] = [event, focusedRow()];
  usesKeys = !/^(Page|Arrow|Home|End| $)/.test(key);
  if (row && key === "Escape") return focus(row);
  const isTyping = target.matches("textarea, select, input:not([type=checkbox])");
  if (!rows().length || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const keys = document.getElementById("picked") && !event.repeat ? { ...MOVES, ...CHANGES } : MOVES;
  const name = `${event.shiftKey ? "Shift " : ""}${key.toLowerCase()}`;
  if (!Object.hasOwn(keys, name)) return;
  event.preventDefault();
  keys[name](row);
});
for (const type of ["wheel", "pointerdown"]) addEventListener(type, () => (usesKeys = false), { passive: true });

document.addEventListener("click", ({ target }) => {
  if (!target.closest("[data-pick-all]")) return;
  const boxes = rows().filter(isOpen).map(boxOf);
  const wanted = !boxes.every((box) => box.checked);
  for (const box of boxes) if (box.checked !== wanted) box.click();
});

const isPicked = (form) => form.getAttribute("id") === "picked";
const selected = () => rows().filter((row) => boxOf(row).checked);

document.addEventListener("submit", (event) => {
  if (isPicked(event.target) && selected().some((row) => row.querySelector("[data-dirty]"))) {
    event.preventDefault();
    makeRoomForResult();
    showProblem(event.target, "Nothing was done: a selected proposal has a correction or a reason. Decide on that one by its own buttons.");
  }
}, true);

document.addEventListener("sent", ({ target: form }) => {
  const own = form.closest("[data-proposal]");
  if (own && boxOf(own).checked) boxOf(own).click();
  for (const row of own ? [own] : isPicked(form) ? selected() : []) deciders.set(row, form);
  // Never back to an earlier row, which the person has passed over.
  const from = own ?? focusedRow();
  if (from && !isOpen(from)) focus(rows().slice(rows().indexOf(from)).find(isOpen) ?? from);
});

document.addEventListener("done", () => {
  if (usesKeys && focusedRow()) reveal(focusedRow());
  else if (document.activeElement === document.body) document.getElementById("proposals")?.focus({ preventScroll: true });
});
