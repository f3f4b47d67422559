// What the page tells a person. A result is on show until the next change is sent.

export const element = (tag, properties, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};

const done = document.getElementById("done");

/** An offer to take a change back stays, and so does the problem of a row that still waits. */
export function clearResults() {
  for (const result of [...done.children, ...document.querySelectorAll("[data-result]")]) {
    if (!result.querySelector("form") && !result.closest("[data-proposal]")) result.remove();
  }
}

function addToDone(...banners) {
  done.append(...banners);
  done.scrollTop = done.scrollHeight;
}

export const showDone = (page) => addToDone(...page.getElementById("done").children);

/** `problem` is the server's banner, or a sentence. With no `form`, it stands among the messages. */
export function showProblem(form, problem) {
  const banner = problem.nodeType ? problem : element("p", { className: "banner bad", role: "alert" }, problem);
  banner.toggleAttribute("data-result", true);
  if (!form?.isConnected) return addToDone(banner);
  clearProblemOf(form);
  form.append(banner);
  banner.scrollIntoView({ block: "nearest" });
}

export const clearProblemOf = (form) => form.querySelector("[data-result]")?.remove();

/** It stays until it is dismissed. */
export function notice(sentence, ...more) {
  const dismiss = element("button", { type: "button", className: "link" }, "Dismiss");
  dismiss.toggleAttribute("data-dismiss", true);
  const banner = element("div", { className: "banner warn" }, element("p", {}, sentence), ...more, dismiss);
  document.getElementById("notices").append(banner);
  return banner;
}

document.addEventListener("click", ({ target }) => target.closest("[data-dismiss]")?.parentElement.remove());
