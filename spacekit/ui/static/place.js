// Back and a reload return to the same row, even if it has moved, or loads after its page.

const MOST_KEPT = 50;
const address = () => location.pathname + location.search;
const stored = () => new Map(JSON.parse(sessionStorage.getItem("places") ?? "[]"));

const isReturn = ["back_forward", "reload"].includes(performance.getEntriesByType("navigation")[0]?.type);
let wanted = isReturn ? stored().get(address()) : null;

function save() {
  const rows = [...document.querySelectorAll("[data-rows] > [id]")];
  const row = scrollY ? rows.find((one) => one.getBoundingClientRect().top >= 0) : null;
  const focused = document.activeElement.closest("[data-proposal]")?.id;
  const places = stored();
  places.delete(address());
  places.set(address(), wanted ?? { scroll: scrollY, row: row?.id, top: row?.getBoundingClientRect().top, focused });
  sessionStorage.setItem("places", JSON.stringify([...places].slice(-MOST_KEPT)));
}

function restore() {
  if (!wanted) return;
  const row = document.getElementById(wanted.row);
  scrollTo(scrollX, row ? scrollY + row.getBoundingClientRect().top - wanted.top : wanted.scroll);
  document.getElementById(wanted.focused)?.focus({ preventScroll: true });
  if (!document.querySelector("[data-waiting]")) wanted = null;
}

history.scrollRestoration = "manual";
addEventListener("pagehide", save);
for (const type of ["wheel", "keydown", "pointerdown"]) addEventListener(type, () => (wanted = null), { passive: true });
document.addEventListener("updated", restore);
restore();
