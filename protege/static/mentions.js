// Offers teammates' names while a mention is being typed in a note. A name typed in full works too.
const list = document.getElementById("mentions");
const form = list?.closest("form");
const box = form?.elements.body;

const TYPED = /(?<![\p{L}\p{N}_@])@([\p{L}\p{N}_.+'@-]{0,80})$/u;

let offered = [];
let at = 0;

function typed() {
  if (form.elements.mode.value !== "note" || box.selectionStart !== box.selectionEnd) return null;
  const before = box.value.slice(Math.max(box.selectionStart - 100, 0), box.selectionStart);
  return TYPED.exec(before)?.[1] ?? null;
}

function fits(option, start) {
  const words = [option.dataset.handle, ...option.firstChild.textContent.split(" ")];
  return words.some((word) => word.toLowerCase().startsWith(start.toLowerCase()));
}

function offer(start) {
  offered = [...list.children].filter((option) => start !== null && fits(option, start));
  for (const option of list.children) option.hidden = !offered.includes(option);
  list.hidden = !offered.length;
  select(0);
}

function select(index) {
  at = index;
  for (const option of list.children) option.setAttribute("aria-selected", option === offered[at]);
  if (!offered.length) return box.removeAttribute("aria-activedescendant");
  box.setAttribute("aria-activedescendant", offered[at].id);
  offered[at].scrollIntoView({ block: "nearest" });
}

function insert(option) {
  const [start, end] = [typed(), box.selectionStart];
  if (start === null) return offer(null);
  box.setRangeText(`${option.dataset.handle} `, end - start.length, end, "end");
  box.dispatchEvent(new Event("input", { bubbles: true })); // so that the draft is saved
}

function onKey(event) {
  if (list.hidden || event.isComposing || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const action = {
    ArrowDown: () => select((at + 1) % offered.length),
    ArrowUp: () => select((at + offered.length - 1) % offered.length),
    Enter: () => insert(offered[at]),
    Tab: () => insert(offered[at]),
    Escape: () => offer(null),
  }[event.key];
  if (!action) return;
  event.preventDefault();
  event.stopPropagation(); // Esc closes the list, and does not also leave the field
  action();
}

if (box && list.children.length) {
  box.setAttribute("aria-autocomplete", "list");
  box.setAttribute("aria-controls", list.id);
  for (const name of ["input", "click"]) box.addEventListener(name, () => offer(typed()));
  box.addEventListener("keyup", ({ key }) => /Left|Right|Home|End/.test(key) && offer(typed()));
  box.addEventListener("keydown", onKey);
  box.addEventListener("blur", () => offer(null));
  list.addEventListener("mousedown", (event) => event.preventDefault()); // the text keeps the focus
  list.addEventListener("click", ({ target }) => {
    const option = target.closest("[role=option]");
    if (option) insert(option);
  });
}
