// The page works without scripts. They add live updates, drafts that outlast them, and keys.

import "./sending.js";
import "./editor.js";
import "./place.js";
import "./review.js";

// Pointing at a node, or reaching it by keyboard, picks out its bindings.
for (const type of ["pointerover", "focusin"]) {
  document.addEventListener(type, (event) => {
    const node = event.target.closest?.("[data-node]")?.dataset.node;
    for (const edge of document.querySelectorAll(".edge[data-agent]")) {
      edge.classList.toggle("faint", Boolean(node) && edge.dataset.agent !== node && edge.dataset.memory !== node);
    }
  });
}
