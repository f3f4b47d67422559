// A form that is sent before the other scripts are there waits for them. Sent as a plain form, it would
// stop them from loading, and if its answer is a download, the page would stay without them.

{
  const held = new Map();
  const hold = (event) => {
    if (event.target.getAttribute("method") !== "post") return;
    event.preventDefault();
    event.stopImmediatePropagation();
    held.set(event.target, event.submitter);
  };
  addEventListener("submit", hold, true);
  addEventListener("DOMContentLoaded", () => {
    removeEventListener("submit", hold, true);
    for (const [form, button] of held) form.requestSubmit(button);
  });
}
