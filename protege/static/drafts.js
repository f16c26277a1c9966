// What is typed in a [data-draft] form outlasts the page, which a button such as Stop reloads.
// It is kept for this tab alone, and with its mode, so that a note never comes back as a reply.
import { choose } from "./modes.js";

const FIELDS = ["mode", "drawn", "persona", "subject", "body"];

const form = document.querySelector("[data-draft]");
const everyones = `protege.draft:${document.querySelector("meta[name=socket]").content}:`;
// A sign-in may also end by itself, and the next in this tab may be someone else's.
export const prefix = `${everyones}${document.querySelector(".who").textContent}:`;
const SENDING = `${prefix}sending`;

function forgetOnSignOut({ target, defaultPrevented }) {
  if (defaultPrevented || !target.getAttribute("action")?.endsWith("/sign-out")) return;
  for (const name of Object.keys(sessionStorage)) {
    if (name.startsWith(everyones)) sessionStorage.removeItem(name);
  }
}

function warn(text, until) {
  const note = document.createElement("p");
  note.className = "note wait";
  note.role = "status";
  note.textContent = text;
  form.elements.attachments.parentElement.before(note);
  until.addEventListener("input", () => note.remove());
}

const recipients = () => new FormData(form).getAll("to").join(", ");

function restore(draft, fields) {
  for (const field of fields) form.elements[field].value = draft[field] ?? "";
  // No page can choose files for a browser.
  if (draft.files?.length) {
    warn(`Attach your files again: ${draft.files.join(", ")}.`, form.elements.attachments);
  }
  if (!form.elements.mode) return;
  const isMisaddressed = draft.mode === "reply" && draft.to !== recipients();
  choose(isMisaddressed ? "" : draft.mode);
  if (!isMisaddressed) return;
  const text = `You wrote this to ${draft.to}, but a reply would no longer go to them. Choose who it is for.`;
  warn(text, document.getElementById("modes"));
}

// The choice is kept even while there is no text. Text that the server sent back has its own mode.
function keepMode(name) {
  const modes = document.getElementById("modes");
  if (!modes) return;
  const recall = () => {
    const mode = sessionStorage.getItem(name);
    if (mode) choose(mode);
  };
  if (!form.elements.body.defaultValue) recall();
  addEventListener("pageshow", ({ persisted }) => persisted && !form.elements.body.value && recall());
  modes.addEventListener("click", ({ target }) => {
    if (target.name === "mode") sessionStorage.setItem(name, target.value);
  });
}

function keepDrafts() {
  // A form that was taken leads to its message, or to a note that it was sent. Any other answer
  // leaves the draft where it is.
  const sending = JSON.parse(sessionStorage.getItem(SENDING));
  sessionStorage.removeItem(SENDING);
  const isOnIt = location.hash.startsWith("#message-") && location.hash !== sending?.hash;
  if (sending && (isOnIt || document.getElementById("sent"))) {
    sessionStorage.removeItem(sending.name);
  }
  document.addEventListener("submit", forgetOnSignOut);
  if (!form) return;

  const name = prefix + form.dataset.draft;
  const fields = FIELDS.filter((field) => form.elements[field]);
  let files = [];
  const save = (event) => {
    if (event?.target.files) files = [...event.target.files].map((file) => file.name);
    const draft = Object.fromEntries(fields.map((field) => [field, form.elements[field].value]));
    const whole = JSON.stringify({ ...draft, files, to: recipients() });
    if (draft.body || files.length) sessionStorage.setItem(name, whole);
    else sessionStorage.removeItem(name);
  };
  const draft = JSON.parse(sessionStorage.getItem(name));
  keepMode(`${name}:mode`);
  if (form.elements.body.value) save();
  else if (draft) {
    restore(draft, fields);
    if (draft.body) files = draft.files ?? [];
    save();
  }
  form.addEventListener("input", save);
  form.addEventListener("submit", () => {
    sessionStorage.setItem(SENDING, JSON.stringify({ name, hash: location.hash }));
  });
}

try {
  keepDrafts();
} catch (error) {
  if (!(error instanceof DOMException)) throw error; // a browser may refuse its storage
}
