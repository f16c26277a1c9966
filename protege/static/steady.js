// Keeps a live list from changing under someone who is about to choose from it.
const AFTER_KEY_MS = 1500;
const PARKED_MS = 10_000; // a pointer that lies still for this long is aiming at nothing

let keyAt = -Infinity;
let pointerAt = 0;
addEventListener("pointermove", () => (pointerAt = performance.now()));
addEventListener("keydown", ({ target }) => {
  if (!target.matches("input, textarea, select")) keyAt = performance.now();
});

const items = (root) => [...root.querySelectorAll("[data-item]")];
const identity = (item) => `${item.closest("[id]")?.id} ${item.getAttribute("href")}`;
const order = (region) => items(region).map(identity).join("\n");

// An update waits if it would remove an open editor. Otherwise, one that moves no row never does.
export function mustWait(region, fresh) {
  const editors = [...region.querySelectorAll(".editor:has(form)")];
  if (editors.some(({ id }) => !fresh.querySelector(`#${id}`))) return true;
  if (!items(region).length || order(region) === order(fresh)) return false;
  const now = performance.now();
  return now - keyAt < AFTER_KEY_MS || (region.matches(":hover") && now - pointerAt < PARKED_MS);
}

// Call this before an update, and what it returns after. Morphing may give a link to another item.
export function watchSelection() {
  const link = document.activeElement;
  const selected = link?.matches("[data-item]") && identity(link);
  return () => {
    if (!selected) return;
    const same = items(document).find((item) => identity(item) === selected);
    if (same) same.focus({ preventScroll: true });
    else link.blur();
  };
}
