import { refreshIn } from "./live.js";

// No notice says that a worker has started, or that an hour has passed.
document.addEventListener("protege:status", () => window.htmx && refreshIn(0));

// A key presses the [data-item-key] button of the item in focus. The next page starts at that place.
const PLACE = "protege.place";
const items = () => [...document.querySelectorAll("[data-item]")];

document.addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const item = event.target.closest("li.need");
  if (item?.querySelector(".editor form")) return; // the key is text, or would send the unedited draft
  const buttons = [...(item?.querySelectorAll("[data-item-key]") ?? [])];
  const button = buttons.find((one) => one.dataset.itemKey === event.key);
  if (!button || button.disabled) return;
  event.preventDefault();
  sessionStorage.setItem(PLACE, items().indexOf(item.querySelector("[data-item]")));
  button.click();
});

// A draft that is sent with the mouse, or from its editor, moves the focus on in the same way.
function keepPlace({ target }) {
  const item = target.closest(".approval")?.closest("li.need");
  if (item) sessionStorage.setItem(PLACE, items().indexOf(item.querySelector("[data-item]")));
}
document.addEventListener("submit", keepPlace, { capture: true });

const place = sessionStorage.getItem(PLACE);
sessionStorage.removeItem(PLACE);
if (place !== null) (items()[place] ?? items().at(-1))?.focus();
