// Send a form without leaving the page, so that the scroll, the focus and other forms' text stay.

import { discard, fieldsOf, sending, unappliedChoice } from "./drafts.js";
import { parse, refresh, show } from "./live.js";
import { clearProblemOf, clearResults, element, showDone, showProblem } from "./messages.js";
import { steadily } from "./pointer.js";

const dialog = document.getElementById("dialog");
/** The change that the open question is about: its `form` on the page, and what to do once it is `saved`. */
let asked = null;
/** Changes go to the server one at a time, in the order in which they were made. */
let queue = Promise.resolve();
let queued = 0;

/** The results of changes that follow each other without a pause are shown together. */
export function makeRoomForResult() {
  if (!queued) clearResults();
}

/** The message of a change is for once, and not for each reload. */
function settle(address) {
  const url = new URL(address);
  url.searchParams.delete("done");
  history.replaceState(null, "", url);
}

function finish({ form, saved }, url, page) {
  settle(url);
  show(page, () => {
    dialog.close();
    form.closest("#done > *")?.remove();
    saved();
  });
  const editor = form.closest(".tools details");
  if (editor && !form.hasAttribute("data-dirty")) {
    if (form.contains(document.activeElement) || document.activeElement === document.body) editor.querySelector("summary").focus();
    steadily(() => (editor.open = false));
  }
  showDone(page);
  document.dispatchEvent(new Event("done"));
}

function ask(change, page) {
  asked = change;
  steadily(() => {
    dialog.close(); // A question that is asked again starts on Cancel again.
    dialog.replaceChildren(page.getElementById("confirm"));
    dialog.showModal();
  });
}

async function download(response) {
  const name = response.headers.get("content-disposition").match(/"(.*)"/)[1];
  const href = URL.createObjectURL(await response.blob());
  dialog.close();
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function send(form, fields, change) {
  const response = await fetch(form.getAttribute("action"), { method: "POST", body: fields, headers: { "Sent-By-Script": "1" } });
  if (response.headers.has("content-disposition")) return download(response);
  if (response.redirected && new URL(response.url).pathname !== location.pathname) {
    change.saved();
    return location.assign(response.url);
  }
  const page = parse(await response.text());
  if (response.redirected) return finish(change, response.url, page);
  if (response.ok) return ask(change, page);
  await refresh(); // The cause may be that the page was behind. A second try then starts from now.
  showProblem(form, page.getElementById("problem"));
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.getAttribute("method") !== "post" || event.defaultPrevented || !document.body.dataset.pulseUrl) return;
  event.preventDefault();
  if (form.hasAttribute("aria-busy")) return;
  makeRoomForResult();
  const choice = unappliedChoice(form);
  if (choice) {
    const [label, verb] = [choice.labels[0].firstChild.textContent, choice.form.querySelector("button").textContent];
    return showProblem(form, `Nothing was done: “${label}” now reads “${choice.value}”, but this form is for the earlier choice. Press ${verb} beside it, or put it back.`);
  }
  clearProblemOf(form);
  form.setAttribute("aria-busy", "true");
  const change = dialog.contains(form) ? asked : { form, saved: sending(form) };
  const fields = fieldsOf(form, event.submitter);
  queued += 1;
  queue = queue
    .then(() => send(form, fields, change))
    .catch(() => showProblem(form, "The server did not answer, so this may not be saved. Check that spacekit ui is running."))
    .finally(() => {
      queued -= 1;
      form.removeAttribute("aria-busy");
    });
  form.dispatchEvent(new Event("sent", { bubbles: true }));
});

// The first is on its way, and the others would be lost.
addEventListener("beforeunload", (event) => queued > 1 && event.preventDefault());

// An answer that is on its way cannot be taken back.
const isAnswered = () => Boolean(dialog.querySelector("[aria-busy]"));
dialog.addEventListener("cancel", (event) => isAnswered() && event.preventDefault());

document.addEventListener("click", (event) => {
  if (dialog.contains(event.target.closest("[data-cancel]"))) {
    event.preventDefault();
    if (!isAnswered()) dialog.close();
  } else if (event.target.closest("[data-discard]")) {
    clearProblemOf(event.target.form);
    discard(event.target.form);
  }
});

if (new URLSearchParams(location.search).has("done")) settle(location.href);
