// Go through the proposals by keyboard, and select many.
//
// A key takes its row at the moment when it is pressed: the one that has the focus and is in view. The
// focus moves on at once, so keys that follow need not wait for the server.

import { showProblem } from "./messages.js";
import { isInView, isSeen, placeOf, rows, scrollToUnseen, shareSeen } from "./seen.js";
import { makeRoomForResult } from "./sending.js";

const PAUSE_MILLISECONDS = 400;

const boxOf = (row) => row.querySelector("[type=checkbox]");
const focusedRow = () => document.activeElement.closest("[data-proposal]");
/** For each row, the form that last sent a decision on it. */
const deciders = new WeakMap();
const isOpen = (row) => !deciders.get(row)?.hasAttribute("aria-busy");
/** The page scrolls to the focus only for someone who goes by the keys. */
let usesKeys = false;
/** Keys that were typed ahead of a refused one were meant for other rows, so they are refused too. */
let refusesUntil = 0;

function reveal(row) {
  if (!isInView(row)) scrollToUnseen(row);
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

/** Whether a key may act on the row. To approve it, all of its text must have been seen. */
function mayTake(row, isApproval) {
  const isBeforeEyes = isInView(row) && (isApproval ? isSeen(row) : shareSeen(row) > 0);
  const isTypedAhead = performance.now() < refusesUntil;
  if (isBeforeEyes && !isTypedAhead) return true;
  refusesUntil = performance.now() + PAUSE_MILLISECONDS;
  if (isTypedAhead) return false;
  refuse("the proposal has not been in view, or not all of it. Read it, and press the key again.");
  scrollToUnseen(row);
  return false;
}

// Enter and Space on a row's button are keys too. Such a click has no count.
document.addEventListener("click", (event) => {
  const [button, row] = ["button[name=verdict]", "[data-proposal]"].map((selector) => event.target.closest(selector));
  if (button && row && !event.detail && !mayTake(row, button.value === "approved")) event.preventDefault();
});

const onOpenRow = (act) => (row) => {
  if (!row) refuse("no proposal has the focus. Press j.");
  else if (!isOpen(row)) refuse("this proposal is being decided already.");
  else act(row);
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
  x: onOpenRow((row) => mayTake(row) && boxOf(row).click()),
  e: onOpenRow(correct),
  a: onOpenRow((row) => decide(row, "approved")),
  r: onOpenRow((row) => decide(row, "rejected")),
  "Shift a": () => decideSelected("approved"),
  "Shift r": () => decideSelected("rejected"),
};

document.addEventListener("keydown", (event) => {
  const [{ target, key }, row] = [event, focusedRow()];
  usesKeys = !/^(Page|Arrow|Home|End| $)/.test(key);
  if (row && key === "Escape") return focus(row);
  if (row && key === "Enter" && target === boxOf(row)) return event.preventDefault();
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
  if (!isPicked(event.target)) return;
  event.target.elements.unseen.value = selected().filter((row) => !isSeen(row)).length || "";
  if (selected().some((row) => row.querySelector("[data-dirty]"))) {
    event.preventDefault();
    makeRoomForResult();
    showProblem(event.target, "Nothing was done: a selected proposal has a correction or a reason. Decide on that one by its own buttons.");
  }
}, true);

function countSelected() {
  const count = document.getElementById("selected");
  if (count) count.textContent = `${selected().length} selected on this page`;
}
for (const type of ["input", "updated"]) document.addEventListener(type, countSelected);
countSelected();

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
