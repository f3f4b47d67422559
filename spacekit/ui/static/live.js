// Keep the page as the server would make it now, and load its slow parts.

import { drafted, fillControls } from "./drafts.js";
import { notice } from "./messages.js";
import { morph } from "./morph.js";
import { pointedRow, steadily } from "./pointer.js";

const BEAT_MILLISECONDS = 1000;
// A slow part that follows a busy store rests this many times as long as it took to load.
const REST = 10;

const { body } = document;
const loads = new Map();
let timesShown = 0;
/** The latest that the server has told: a word that changes with the files, and one for the store. */
let pulse = body.dataset.pulse;

const ofFiles = (some) => some.split(" ")[0];
export const filesPulse = () => ofFiles(pulse);

/** Until the new result is there, the style sheet says that this one is out of date. */
export const markStale = (result, isStale) => (result.ariaBusy = isStale ? "true" : null);

export const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const fetchPage = async (url) => parse(await (await fetch(url)).text());

function update(change) {
  steadily(() => {
    change();
    fillControls();
  });
  document.dispatchEvent(new Event("updated"));
}

/** After a change by the person, `before` tidies its form, and the slow parts load at once. */
export function show(fresh, before) {
  timesShown += 1;
  document.getElementById("paused").hidden = true;
  if (before) loads.clear();
  pulse = fresh.body.dataset.pulse;
  if (fresh.body.dataset.link !== body.dataset.link) {
    notice(`This browser has opened another link, so this tab now acts as ${fresh.body.dataset.link}.`);
  }
  update(() => {
    before?.();
    for (const part of ["header.top", "main"]) morph(document.querySelector(part), fresh.querySelector(part));
  });
  Object.assign(body.dataset, fresh.body.dataset);
  document.title = fresh.title;
  loadParts();
}

/** Whether newer rows would push one that is in use onto the next page. */
function pushesOff(fresh, within) {
  const inUse = [pointedRow(), ...drafted().map((control) => control.closest("[data-rows] > [id]"))];
  const stays = (row) => row && (fresh.getElementById(row.id) || stays(row.nextElementSibling));
  const isFull = fresh.querySelector("[data-rows][data-more]");
  const paused = Boolean(isFull) && inUse.some((row) => within.contains(row) && !stays(row));
  document.getElementById("paused").hidden = !paused;
  return paused;
}

const parts = () => document.querySelectorAll("[data-part]");

function isCurrent(part) {
  const followed = (some) => (part.hasAttribute("data-only-of-files") ? ofFiles(some) : some);
  return Boolean(loads.get(part.dataset.part)?.pulses.map(followed).includes(followed(pulse)));
}

function markParts() {
  for (const part of parts()) markStale(part, !isCurrent(part));
}

function loadParts() {
  markParts();
  for (const part of parts()) {
    const last = loads.get(part.dataset.part);
    const isDue = last && !last.isLoading && (performance.now() > last.restsUntil || last.files !== filesPulse());
    if (!last || (isDue && !isCurrent(part))) load(part);
  }
}

async function load(part) {
  const [url, start, known] = [part.dataset.part, performance.now(), pulse];
  const state = { pulses: [], files: filesPulse(), isLoading: true };
  loads.set(url, state);
  try {
    const page = await fetchPage(url);
    const fresh = page.getElementById(part.id);
    if (!fresh || loads.get(url) !== state || (fresh.querySelector("[data-rows]") && pushesOff(page, part))) return;
    state.pulses = [known, page.body.dataset.pulse]; // The second may be one that no beat has told yet.
    markParts();
    update(() => morph(part, fresh));
  } catch {
    document.getElementById("offline").hidden = false; // The next beat tries again.
  } finally {
    Object.assign(state, { isLoading: false, restsUntil: performance.now() + REST * (performance.now() - start) });
  }
}

export async function refresh() {
  const [main, before] = [document.querySelector("main"), timesShown];
  let live = true;
  try {
    const answer = await fetch(body.dataset.pulseUrl);
    live = answer.ok;
    const told = await answer.text();
    if (live && timesShown === before && told !== body.dataset.pulse) {
      pulse = told;
      markStale(main, true);
      markParts();
      const fresh = await fetchPage(location.href);
      live = Boolean(fresh.body.dataset.pulse);
      // A form may have shown its result meanwhile, which is newer and may be of another address.
      if (live && timesShown === before && !pushesOff(fresh, main)) show(fresh);
    }
    if (live) loadParts();
  } catch {
    live = false;
  }
  markStale(main, false);
  document.getElementById("offline").hidden = live;
}

async function beat() {
  if (!document.hidden) await refresh();
  setTimeout(beat, BEAT_MILLISECONDS);
}

if (body.dataset.pulseUrl) {
  loadParts();
  setTimeout(beat, BEAT_MILLISECONDS);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
}
