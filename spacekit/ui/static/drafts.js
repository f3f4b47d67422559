// What a person has typed and not sent. Every other control shows what the server last said.
//
// A draft belongs to one field of one form's identity (`data-form`), never to a place on the page.
// It remembers what the field first held, so that the server can tell if that has changed since.
// Browsers restore values by position, so forms turn that off. A form that has a text or is marked
// `data-lasts` gets its drafts back wherever the tab shows it again. Those of others end with their page.

import { element, notice } from "./messages.js";

let drafts = new Map();
/** The notices that show a text whose form has gone, by the draft's key. */
const handedBack = new Map();

const identityOf = (form) => form?.getAttribute("data-form");
const keyOf = (control) => identityOf(control.form) && `${identityOf(control.form)} ${control.name}`;
const controls = () => [...document.querySelectorAll("input:not([type=hidden]), select, textarea")].filter(keyOf);
const controlsOf = (form) => controls().filter((control) => identityOf(control.form) === identityOf(form));
const firstHeld = (control) => control.form.querySelector(`[name="was.${CSS.escape(control.name)}"]`)?.value;
const property = (control) => (control.type === "checkbox" ? "checked" : "value");
const valueOf = (control) => control[property(control)];
const address = () => location.pathname + location.search;

function served(control) {
  if (control.type === "checkbox") return control.defaultChecked;
  if (control.options) return (control.querySelector("[selected]") ?? control.options[0])?.value;
  if (control.type === "textarea") return control.defaultValue;
  return element("input", { type: control.type, value: control.defaultValue }).value; // As it can hold it.
}

function keep(control, was) {
  const [isText, lasts] = [control.type === "textarea", control.form.matches("[data-lasts], :has(textarea)")];
  drafts.set(keyOf(control), { value: valueOf(control), was, isText, lasts, isHere: true, isShown: true });
}

function record(control) {
  if (valueOf(control) === served(control) && !control.validity.badInput) drafts.delete(keyOf(control));
  else keep(control, drafts.get(keyOf(control))?.was ?? firstHeld(control));
}

document.addEventListener("input", ({ target }) => {
  if (keyOf(target)) record(target);
  markForms();
});

function markForms() {
  const dirty = new Set(drafted().map((control) => control.form));
  for (const form of document.querySelectorAll("[data-form]")) form.toggleAttribute("data-dirty", dirty.has(form));
}

/** The controls that have a draft. */
export const drafted = () => controls().filter((control) => drafts.has(keyOf(control)));

/** Give each control its draft, or else the server's value. Call it after the page has changed. */
export function fillControls() {
  const placed = new Set();
  for (const control of controls()) {
    const draft = drafts.get(keyOf(control));
    const fits = draft && (!control.options || [...control.options].some(({ value }) => value === draft.value));
    const value = fits ? draft.value : served(control);
    if (valueOf(control) !== value) control[property(control)] = value;
    if (!fits) continue;
    placed.add(keyOf(control));
    if (!draft.isShown) control.closest("details")?.toggleAttribute("open", true);
    Object.assign(draft, { was: draft.was ?? firstHeld(control), isHere: true, isShown: true });
  }
  const isLoading = document.querySelector("[data-waiting]");
  for (const [key, draft] of drafts) {
    if (placed.has(key)) removeHandedBack(key);
    else if (!draft.lasts) drafts.delete(key);
    else if (draft.isHere && (draft.isShown || !isLoading)) handBack(key, draft);
  }
  markForms();
}

function handBack(key, draft) {
  const wasInUse = draft.isShown && document.activeElement === document.body;
  draft.isShown = false;
  if (!draft.isText || !draft.value.trim() || handedBack.has(key)) return;
  const copy = element("textarea", { value: draft.value, rows: 2, ariaLabel: "Unsaved words" });
  copy.addEventListener("input", () => (draft.value = copy.value));
  const banner = notice("What you were typing in is no longer on this page, so this was not saved:", copy);
  banner.querySelector("[data-dismiss]").addEventListener("click", () => {
    handedBack.delete(key);
    setAside([...drafts.keys()].filter((other) => other.split(" ")[0] === key.split(" ")[0]));
  });
  handedBack.set(key, banner);
  if (wasInUse) copy.focus({ preventScroll: true }); // Or the next letters could be taken for shortcuts.
}

function removeHandedBack(key) {
  handedBack.get(key)?.remove();
  handedBack.delete(key);
}

/** A form's fields, as they are sent. */
export function fieldsOf(form, button) {
  const fields = new URLSearchParams(new FormData(form, button));
  for (const control of controlsOf(form)) {
    const was = drafts.get(keyOf(control))?.was;
    if (was) fields.set(`was.${control.name}`, was);
  }
  return fields;
}

/** Call this as a form is sent, and its result once that is saved. What was typed meanwhile stays. */
export function sending(form) {
  const sent = new Map(controlsOf(form).map((control) => [keyOf(control), valueOf(control)]));
  return () => {
    const now = new Map(controlsOf(form).map((control) => [keyOf(control), control]));
    for (const [key, value] of sent) {
      const control = now.get(key);
      const wasTypedIn = control && valueOf(control) !== value && (drafts.has(key) || control.type === "textarea");
      removeHandedBack(key);
      if (wasTypedIn) keep(control); // It starts from what was saved, which the next page has.
      else drafts.delete(key);
    }
  };
}

export const discard = (form) => setAside(controlsOf(form).map(keyOf));

/** Drop these drafts, with an offer to take that back. `instead` are drafts that take their place. */
function setAside(keys, instead = []) {
  const dropped = keys.filter((key) => drafts.has(key)).map((key) => [key, drafts.get(key)]);
  for (const key of keys) drafts.delete(key);
  for (const [key, draft] of instead) drafts.set(key, { ...draft, isShown: false });
  if (dropped.length) {
    const button = element("button", { type: "button", className: "link" }, "Take back");
    const banner = notice("What you had typed was discarded.", button);
    button.addEventListener("click", () => {
      banner.remove();
      setAside(keys, dropped);
    });
  }
  fillControls();
  document.dispatchEvent(new Event("updated"));
}

/** A filter's control that names another target than the one that this form would write to. */
export function unappliedChoice(form) {
  const subject = (name) => (/^(c\.|context$)/.test(name) ? "context" : name);
  const targets = new Set([...form.querySelectorAll("[type=hidden]")].map(({ name }) => subject(name)));
  return drafted().find(({ form, name }) => form.getAttribute("method") !== "post" && targets.has(subject(name)));
}

function store() {
  const lasting = [...drafts].filter(([, draft]) => draft.lasts);
  for (const [, draft] of lasting) if (draft.isHere) draft.address = address();
  sessionStorage.setItem("drafts", JSON.stringify(lasting));
}

function restore() {
  drafts = new Map(JSON.parse(sessionStorage.getItem("drafts") ?? "[]"));
  for (const draft of drafts.values()) Object.assign(draft, { isHere: draft.address === address(), isShown: false });
}

addEventListener("pagehide", store);
addEventListener("beforeunload", (event) => {
  try {
    store();
  } catch {
    event.preventDefault(); // The text is too large to keep, so the browser asks.
  }
});
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  restore();
  fillControls();
});

restore();
if (performance.getEntriesByType("navigation")[0]?.type === "navigate") {
  // What was typed before this script had loaded.
  controls().filter((control) => valueOf(control) !== served(control)).forEach(record);
}
fillControls();
