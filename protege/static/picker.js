// Searches the saved replies, and inserts the chosen one at the composer's cursor.
const picker = document.getElementById("picker");
const search = picker?.querySelector("input");
const box = document.getElementById("composer")?.elements.body;
const choices = [...(picker?.querySelectorAll("[data-text]") ?? [])];

const matching = () => choices.filter((choice) => !choice.hidden);

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  const has = (text) => words.every((word) => text.toLowerCase().includes(word));
  const title = (choice) => choice.firstChild.textContent;
  for (const choice of choices) choice.hidden = !has(`${title(choice)} ${choice.dataset.text}`);
  // Enter takes the first, so a match in the title goes before a match in the text.
  const ranked = choices.toSorted((a, b) => has(title(b)) - has(title(a)) || a.hidden - b.hidden);
  picker.querySelector(".choices").append(...ranked);
  const { length } = matching();
  const count = `${length || "No"} saved ${length > 1 ? "replies match" : "reply matches"}.`;
  document.getElementById("picker-count").textContent = search.value ? count : "";
}

function insert(text) {
  picker.hidePopover();
  box.focus();
  box.selectionStart = box.selectionEnd; // selected text is kept too
  // Only execCommand lets Ctrl+Z undo the insertion.
  if (document.execCommand("insertText", false, text)) return;
  box.setRangeText(text, box.selectionEnd, box.selectionEnd, "end");
  box.dispatchEvent(new Event("input", { bubbles: true }));
}

function onKey(event) {
  event.stopPropagation(); // the page's own shortcuts are off here
  if (event.isComposing) return;
  const stops = [search, ...picker.querySelectorAll("[data-text]:not([hidden])")];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) stops[stops.indexOf(event.target) + step]?.focus();
  else if (event.key === "Enter" && event.target === search) stops[1]?.click();
  else if (event.key === "Escape") picker.hidePopover();
  else return;
  event.preventDefault();
}

if (search) {
  for (const choice of choices) {
    Object.assign(choice, { type: "button", disabled: false });
    choice.addEventListener("click", () => insert(choice.dataset.text));
  }
  search.autofocus = true;
  search.addEventListener("input", filter);
  picker.addEventListener("keydown", onKey);
  picker.addEventListener("beforetoggle", () => {
    search.value = "";
    filter();
  });
}

document.addEventListener("keydown", (event) => {
  if (!picker || event.key !== "/" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  picker.togglePopover();
});
