// Every page works without this. It adds keys, local times and live updates.
import "./drafts.js";
import "./editor.js";
import "./frames.js";
import "./keys.js";
import "./live.js";
import "./mentions.js";
import "./panels.js";
import "./picker.js";
import "./times.js";
import "./providers.js";
import "./unsaved.js";

for (const element of document.querySelectorAll("[data-needs-script]")) element.hidden = false;
for (const element of document.querySelectorAll("[data-without-htmx]")) {
  element.hidden = Boolean(window.htmx);
}

document.addEventListener("htmx:config:request", ({ detail }) => {
  const token = document.querySelector("meta[name=csrf-token]").content;
  detail.ctx.request.headers["X-CSRF-Token"] = token;
});

// A page opens on what is newest. Where the panes do not scroll, as on a phone, this does nothing.
function reveal(element) {
  const pane = element?.closest(".scroll");
  if (!pane) return;
  const below = element.offsetTop + element.offsetHeight + 20 - pane.clientHeight;
  pane.scrollTop = Math.min(element.offsetTop - 20, below);
}
reveal(document.querySelector("[data-item][aria-current]"));
const target = document.getElementById(location.hash.slice(1));
if (target?.matches("details")) target.open = true;
if (!target?.closest(".talk")) reveal(document.querySelector(".talk > article:last-of-type"));
for (const pane of document.querySelectorAll(".feed")) {
  if (!pane.contains(target)) pane.scrollTop = pane.scrollHeight;
}
