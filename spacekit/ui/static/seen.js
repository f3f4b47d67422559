// How much of each proposal's text has been before the person's eyes.
//
// A text is seen from its start on, as far as each stretch of it has stood in the window for a moment.

const LOOK_MILLISECONDS = 100;
const LOOKS_FOR_A_MOMENT = 3;
const MOST_KEPT = 2000;
/** Shares of a text's height are not exact. */
const SLACK = 0.002;

/** By the row's id: the share of its text that has been seen. */
const shares = new Map(JSON.parse(sessionStorage.getItem("seen") ?? "[]").map((id) => [id, 1]));
let looks = [];

export const rows = () => [...document.querySelectorAll("[data-proposal]")];
export const shareSeen = (row) => shares.get(row.id) ?? 0;
export const isSeen = (row) => shareSeen(row) === 1;

/** Where a row's text is, and the height of the window above the messages. */
export function placeOf(row) {
  const { top, bottom, height } = row.querySelector(".text").getBoundingClientRect();
  return { top, bottom, height, room: document.getElementById("messages").getBoundingClientRect().top };
}

/** All of its text, or some of one that is higher than the window. */
export function isInView(row) {
  const { top, bottom, height, room } = placeOf(row);
  return height > room ? top < room && bottom > 0 : top >= 0 && bottom <= room;
}

/** Scroll to the first of its text that has not been seen, or else to its start. */
export function scrollToUnseen(row) {
  const { top, height, room } = placeOf(row);
  const skipped = height > room && !isSeen(row) ? shareSeen(row) * height : 0;
  scrollBy(0, top + skipped - (height > room ? room / 10 : (room - height) / 3));
}

function look() {
  const isLooking = !document.hidden && !document.getElementById("dialog").open;
  const stretches = (isLooking ? rows() : []).filter((row) => !isSeen(row)).map((row) => {
    const { top, height, room } = placeOf(row);
    return [row.id, { from: -top / height, to: (room - top) / height }];
  });
  looks = [...looks, new Map(stretches)].slice(-LOOKS_FOR_A_MOMENT);
  for (const [id] of stretches) {
    const from = Math.max(...looks.map((one) => one.get(id)?.from ?? Infinity));
    const to = Math.min(...looks.map((one) => one.get(id)?.to ?? 0));
    const before = shares.get(id) ?? 0;
    if (from <= before + SLACK && to > before) shares.set(id, to > 1 - SLACK ? 1 : to);
  }
}

if (document.getElementById("proposals")) {
  look(); // What the page opens with counts at once.
  setInterval(look, LOOK_MILLISECONDS);
  addEventListener("pagehide", () => {
    const whole = [...shares.keys()].filter((id) => shares.get(id) === 1);
    sessionStorage.setItem("seen", JSON.stringify(whole.slice(-MOST_KEPT)));
  });
}
