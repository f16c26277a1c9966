// One press has one effect. Buttons that post are disabled while a form is on its way, and for a
// moment after they appear, when a press was most likely meant for what stood there before.
const MOMENT_MS = 500;
const GIVE_UP_MS = 15_000; // nothing tells a page that its request was stopped
const LAST_KEY = "protege.key";

const posts = (form) => form?.getAttribute("method") === "post";
const buttons = () =>
  [...document.querySelectorAll("button")].filter((one) => one.type === "submit" && posts(one.form));

const resting = new Set();
let timer;
let sending = false;
let lastKey = "";
let showsIntent;

function rest(some, ms) {
  for (const button of some) if (!button.disabled) resting.add(button);
  for (const button of resting) button.disabled = true;
  clearTimeout(timer);
  timer = setTimeout(wake, ms);
}

function wake() {
  for (const button of resting) button.disabled = false;
  resting.clear();
  sending = false;
}

// The key that posted the page before, in exchange for the one that posts this page.
function swapKey(key) {
  try {
    const before = sessionStorage.getItem(LAST_KEY);
    sessionStorage.setItem(LAST_KEY, key);
    return before;
  } catch {
    return null; // a browser may refuse its storage
  }
}

function arrive() {
  const cameBy = swapKey("");
  showsIntent = (key) => key !== cameBy;
  wake();
  rest(buttons(), MOMENT_MS);
}

// The part of a button that is in view. One that is scrolled out of its pane is in nobody's way.
function visibleBox(button) {
  const { left, right, top, bottom } = button.getBoundingClientRect();
  const pane = button.closest(".scroll, [popover]")?.getBoundingClientRect() ?? { top, bottom };
  return { left, right, top: Math.max(top, pane.top), bottom: Math.min(bottom, pane.bottom) };
}

const survey = () =>
  buttons().map((button) => ({
    button,
    deed: [button.form.getAttribute("action"), button.value, button.textContent].join(" "),
    box: visibleBox(button),
  }));
// Buttons that only touch, as the priorities do, can overlap by a fraction of a pixel.
const overlap = (a, b) =>
  Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1 &&
  Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;

// Call this before a live update, and what it returns after.
export function watchButtons() {
  const before = survey();
  const isSurprise = ({ deed, box }) =>
    before.every((old) => old.deed !== deed) ||
    before.some((old) => old.deed !== deed && overlap(old.box, box));
  return () => {
    for (const button of resting) button.disabled = true; // the update has enabled them
    const surprises = survey().filter(isSurprise);
    if (!surprises.length) return;
    showsIntent = (key) => key === "j" || key === "k";
    rest(surprises.map(({ button }) => button), sending ? GIVE_UP_MS : MOMENT_MS);
  };
}

// On the window, so that every listener that may cancel the submission has had its turn.
addEventListener("submit", (event) => {
  if (!posts(event.target) || event.defaultPrevented) return;
  if (event.target.matches("[data-download]")) return; // no new page would come to end the wait
  if (event.submitter?.formTarget === "_blank") return; // this page stays as it is
  if (sending) return event.preventDefault();
  sending = true;
  clearTimeout(timer);
  swapKey(lastKey);
  // Not at once: a disabled button's name and value would be left out of the form.
  setTimeout(() => rest(buttons(), GIVE_UP_MS));
});

// Someone who types, or turns to another key, has seen the page and need not wait.
function noteKey({ key }) {
  lastKey = key;
  if (!sending && showsIntent(key)) wake();
}
addEventListener("keydown", noteKey, { capture: true });
addEventListener("input", () => sending || wake());
addEventListener("pointerdown", () => (lastKey = ""));
addEventListener("pageshow", ({ persisted }) => persisted && arrive());
arrive();
