// Show the findings for a text while it is typed, and lead from a finding to its line.

import { fieldsOf } from "./drafts.js";
import { filesPulse, markStale, parse } from "./live.js";

const PAUSE_MILLISECONDS = 400;
let timer;
/** The files and the draft that the findings are of. It is null while they are the server's page's. */
let shownFor = null;

const elements = () => ["[data-check]", "#checked"].map((selector) => document.querySelector(selector));
const subjectOf = (form) => `${filesPulse()} ${form.querySelector("textarea").value}`;

async function check() {
  const [form, findings] = elements();
  const subject = subjectOf(form);
  const response = await fetch(form.getAttribute("data-check"), { method: "POST", body: fieldsOf(form) });
  const page = parse(await response.text());
  if (subjectOf(form) !== subject) return;
  // The server's page has the saved text's findings, which must not replace a draft's.
  const isDraft = form.hasAttribute("data-dirty");
  findings.toggleAttribute("data-of-draft", isDraft);
  findings.replaceChildren(...(page.getElementById("checked")?.childNodes ?? [page.getElementById("problem")]));
  markStale(findings, false);
  shownFor = isDraft ? subject : null;
}

function checkSoon() {
  const [form, findings] = elements();
  clearTimeout(timer);
  if (!form) {
    findings?.removeAttribute("data-of-draft");
    shownFor &&= "";
    return;
  }
  const isStale = form.hasAttribute("data-dirty") ? subjectOf(form) !== shownFor : shownFor !== null;
  markStale(findings, isStale);
  if (isStale) timer = setTimeout(() => check().catch(() => {}), PAUSE_MILLISECONDS); // The page says if it is offline.
}

for (const type of ["input", "updated"]) document.addEventListener(type, checkSoon);
checkSoon();

document.addEventListener("click", ({ target }) => {
  const [line, area] = [Number(target.dataset?.line), document.querySelector("[data-check] textarea")];
  if (!line || !area) return;
  const lines = area.value.split("\n");
  const start = lines.slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, 0);
  area.setSelectionRange(start, start);
  area.focus(); // This scrolls to the caret.
  area.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
});
