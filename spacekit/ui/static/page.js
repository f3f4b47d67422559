// The page works without this script. It adds live updates, and keeps a form's text on an error.
"use strict";

const dialog = document.getElementById("dialog");
const parse = (html) => new DOMParser().parseFromString(html, "text/html");

// A form that someone has typed in is left as it is, with the file digest that it was made for.
document.addEventListener("input", (event) => event.target.form?.toggleAttribute("data-dirty", true));
const isDirty = (node) => node.matches?.("[data-dirty]");
const holdsDirty = (node) => isDirty(node) || node.querySelector?.("[data-dirty]");
// A form's controls can hide its properties, so these are read as attributes.
const idOf = (node) => node.getAttribute?.("id") ?? "";
const kindOf = (node) => `${node.nodeName} ${idOf(node)} ${node.getAttribute?.("action") ?? ""}`;

/** Change `old` into `fresh`, keeping the nodes that stay, and so their focus and scroll. */
function morph(old, fresh) {
  if (isDirty(old) || old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    else if (old.getAttribute(name) !== fresh.getAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
  }
  const spare = new Map();
  for (const child of old.childNodes) {
    const kind = kindOf(child);
    if (!spare.has(kind)) spare.set(kind, []);
    spare.get(kind).push(child);
  }
  const pairs = [...fresh.childNodes].map((child) => [spare.get(kindOf(child))?.shift(), child]);
  for (const child of [...spare.values()].flat()) if (!holdsDirty(child)) child.remove();
  // Only what is new is inserted, and only what is out of order is moved: moving drops the focus.
  let previous = null;
  for (const [kept, child] of pairs) {
    const inPlace = kept && (!previous || previous.compareDocumentPosition(kept) & Node.DOCUMENT_POSITION_FOLLOWING);
    const anchored = kept?.nodeType === Node.ELEMENT_NODE;
    if (kept) morph(kept, child);
    if (!inPlace || !anchored) old.insertBefore(kept ?? child, previous ? previous.nextSibling : old.firstChild);
    previous = kept ?? child;
  }
}

let timesShown = 0;

function show(fresh) {
  timesShown += 1;
  for (const part of ["header.top", "main"]) morph(document.querySelector(part), fresh.querySelector(part));
  document.body.dataset.pulse = fresh.body.dataset.pulse;
}

/** The message of a change is for once, and not for each reload. */
function settle(address) {
  const url = new URL(address);
  url.searchParams.delete("done");
  history.replaceState(null, "", url);
}

async function beat() {
  const { body } = document;
  let live = true;
  try {
    if (!document.hidden) {
      const pulse = await fetch(body.dataset.pulseUrl);
      live = pulse.ok;
      if (live && (await pulse.text()) !== body.dataset.pulse) {
        const before = timesShown;
        const fresh = parse(await (await fetch(location.href)).text());
        live = Boolean(fresh.body.dataset.pulse);
        // A form may have shown its result meanwhile, which is newer and may be of another address.
        if (live && timesShown === before) show(fresh);
      }
    }
  } catch {
    live = false;
  }
  document.getElementById("offline").hidden = live;
  setTimeout(beat, 1000);
}

/** Stay on the page after a change, so that the scroll, the focus and other forms' text do too. */
function showDone(form, fresh) {
  dialog.close();
  form.reset();
  form.removeAttribute("data-dirty");
  const editor = form.closest(".tools details");
  if (editor) {
    editor.open = false;
    editor.querySelector("summary").focus();
  }
  show(fresh);
  document.getElementById("done").replaceChildren(...fresh.getElementById("done").children);
}

function showProblem(form, problem) {
  form.querySelector("[role=alert]")?.remove();
  // The form keeps the version that it was made for, so trying again cannot get past a later one.
  if (form.querySelector("[name=digest], [name=seen]")) {
    const reload = document.createElement("button");
    Object.assign(reload, { type: "button", className: "link", textContent: "Discard this and reload" });
    reload.addEventListener("click", () => location.reload());
    problem.append(reload);
  }
  form.append(problem);
  form.toggleAttribute("data-dirty", true);
  problem.scrollIntoView({ block: "nearest" });
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.getAttribute("method") !== "post") return;
  event.preventDefault();
  if (form.hasAttribute("aria-busy")) return;
  form.setAttribute("aria-busy", "true");
  try {
    const body = new URLSearchParams(new FormData(form));
    const response = await fetch(form.getAttribute("action"), { method: "POST", body });
    if (response.redirected && new URL(response.url).pathname !== location.pathname) return location.assign(response.url);
    const answer = parse(await response.text());
    if (response.redirected) {
      settle(response.url);
      return showDone(form, answer);
    }
    if (!response.ok) return showProblem(form, answer.getElementById("problem").cloneNode(true));
    dialog.close(); // A question that is asked again starts on Cancel again.
    dialog.replaceChildren(answer.getElementById("confirm"));
    dialog.showModal();
  } catch {
    const problem = document.createElement("p");
    Object.assign(problem, { className: "banner bad", role: "alert" });
    problem.textContent = "The server did not answer, so this may not be saved. Check that spacekit ui is running.";
    showProblem(form, problem);
  } finally {
    form.removeAttribute("aria-busy");
  }
});

dialog.addEventListener("click", (event) => {
  if (!event.target.closest("[data-cancel]")) return;
  event.preventDefault();
  dialog.close();
});

// Pointing at a node, or reaching it by keyboard, picks out its bindings.
for (const type of ["pointerover", "focusin"]) {
  document.addEventListener(type, (event) => {
    const node = event.target.closest?.("[data-node]")?.dataset.node;
    for (const edge of document.querySelectorAll(".edge[data-agent]")) {
      edge.classList.toggle("faint", Boolean(node) && edge.dataset.agent !== node && edge.dataset.memory !== node);
    }
  });
}

if (document.querySelector("#done p")) settle(location.href);
if (document.body.dataset.pulseUrl) setTimeout(beat, 1000);
