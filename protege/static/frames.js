// Gives each [data-fit] frame the height of its mail. The frame itself runs no script.
import { following } from "./live.js";

function fit(frame) {
  const root = frame.contentDocument?.documentElement; // null once it may load remote images
  if (!root || frame.contentDocument.URL === "about:blank") return;
  new ResizeObserver(() => {
    if (!root.offsetHeight) return; // it is hidden
    const follow = following();
    const borders = frame.offsetHeight - frame.clientHeight;
    frame.style.height = `${Math.ceil(root.getBoundingClientRect().height) + borders}px`;
    follow();
  }).observe(root);
}

document.addEventListener("load", ({ target }) => target.matches?.("[data-fit]") && fit(target), {
  capture: true,
});
document.querySelectorAll("[data-fit]").forEach(fit);
