// Opens a draft's Edit or Redraft form inside its card, in an .editor that live updates skip.
// What is typed is kept for this tab, so a reload opens the form again.
import { prefix } from "./drafts.js";

const HEADERS = { "X-Protege-Editor": "true", "HX-Request": "true" };
const NO_ANSWER = "The server did not confirm this. Your text is kept. Reload the page to see whether it went, and try again if not.";
const TOO_LARGE = "Nothing was sent, because the files are larger than this app takes. Choose smaller ones.";
const SANDBOX = "allow-same-origin allow-popups allow-popups-to-escape-sandbox";

const formIn = (editor) => editor.querySelector("[data-editor]");
const urlOf = (form) => form.getAttribute("action");
const typable = (form) => [...form.querySelectorAll("textarea, [type=text], [type=checkbox]")];
const isBox = (field) => field.type === "checkbox";
const keyOf = (field) => (isBox(field) ? `${field.name}:${field.value}` : field.name);

function stored(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null; // a browser may refuse its storage
  }
}
const recall = (editor) => stored((storage) => JSON.parse(storage.getItem(prefix + editor.id)));
const forget = (editor) => stored((storage) => storage.removeItem(prefix + editor.id));

function save(editor) {
  const form = formIn(editor);
  const values = typable(form).map((one) => [keyOf(one), isBox(one) ? one.checked : one.value]);
  const files = [...(form.elements.uploads?.files ?? [])].map((file) => file.name);
  const kept = { url: urlOf(form), kind: form.dataset.editor, values: Object.fromEntries(values), files };
  stored((storage) => storage.setItem(prefix + editor.id, JSON.stringify(kept)));
  editor.dataset.typed = "";
}

function restore(editor, kept) {
  const form = formIn(editor);
  if (form?.dataset.editor !== kept?.kind || !kept) return;
  for (const field of typable(form).filter((one) => keyOf(one) in kept.values)) {
    field[isBox(field) ? "checked" : "value"] = kept.values[keyOf(field)];
  }
  editor.dataset.typed = "";
  if (kept.files.length) say(form, `Attach your files again: ${kept.files.join(", ")}.`, "wait");
}

function say(form, text, tone) {
  form.querySelector("[data-said]")?.remove();
  const note = Object.assign(document.createElement("p"), { textContent: text, role: "alert" });
  note.className = `note ${tone}`;
  note.dataset.said = "";
  form.querySelector("[data-verdict]").before(note);
}

// Returns the form in an answer, or null if there is none, as after a sign-out.
async function formOf(response) {
  if (!response || response.redirected) return null;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const hint of page.querySelectorAll("[data-needs-script]")) hint.hidden = false;
  return formIn(page);
}

const load = (url) => fetch(url, { headers: HEADERS }).then(formOf).catch(() => null);

async function open(editor, url) {
  const form = await load(url);
  if (!form || formIn(editor)) return form;
  for (const field of form.querySelectorAll("[autofocus]")) field.autofocus = false;
  editor.replaceChildren(form);
  restore(editor, recall(editor));
  return form;
}

function close(editor) {
  forget(editor);
  delete editor.dataset.typed;
  editor.replaceChildren();
  editor.parentElement.querySelector("[data-opens-editor]")?.focus();
}

function preview(form, button) {
  const name = `preview-${form.parentElement.id}`;
  if (!form.querySelector("iframe")) {
    const frame = document.createElement("iframe");
    Object.assign(frame, { name, className: "mail-frame", title: "Your edit, as its recipient will see it" });
    frame.setAttribute("sandbox", SANDBOX);
    frame.dataset.fit = "";
    form.querySelector("[data-verdict]").before(frame);
  }
  button.formTarget = name;
}

// Going to the same page with another hash would not load it again. Any other page must not be
// reloaded, because it would open at this page's scroll position.
function goTo(url) {
  if (url.pathname + url.search !== location.pathname + location.search) return location.assign(url);
  history.replaceState(null, "", url);
  location.reload();
}

async function send(editor, form) {
  if (form.ariaBusy || form.querySelector("[data-verdict]").dataset.verdict !== "pending") return;
  form.ariaBusy = "true";
  const request = { method: "POST", headers: HEADERS, body: new FormData(form) };
  const response = await fetch(urlOf(form), request).catch(() => null);
  if (response?.status === 204) {
    forget(editor);
    delete editor.dataset.typed;
    return goTo(new URL(response.headers.get("Location"), location));
  }
  const fresh = await formOf(response).catch(() => null);
  form.ariaBusy = null;
  if (!fresh) return say(form, response?.status === 413 ? TOO_LARGE : NO_ANSWER, "bad");
  fresh.elements.uploads?.replaceWith(form.elements.uploads); // it still holds the files
  fresh.querySelector("[data-lost-files]")?.remove();
  form.replaceWith(fresh);
  (fresh.querySelector("[aria-invalid=true]") ?? fresh.querySelector("textarea")).focus();
  fresh.querySelector("[role=alert]")?.scrollIntoView({ block: "nearest" });
}

document.addEventListener("click", async (event) => {
  const link = event.target.closest("[data-opens-editor], [data-cancel]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const editor = link.closest(".editor") ?? link.closest(".approval").querySelector(".editor");
  if (link.matches("[data-opens-editor]")) {
    event.preventDefault();
    const form = await open(editor, link.href);
    if (!form) return location.assign(link.href); // that page says what is wrong
    form.querySelector("textarea").focus({ preventScroll: true });
    form.scrollIntoView({ block: "nearest" });
  } else if ("typed" in editor.dataset && !confirm("Discard what you typed?")) {
    event.preventDefault();
  } else if ("ownPage" in editor.dataset) {
    forget(editor);
  } else {
    event.preventDefault();
    close(editor);
  }
});

document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (!form.matches("[data-editor]") || event.defaultPrevented) return;
  event.stopPropagation(); // presses.js would wait for a new page
  if (submitter?.matches("[data-preview]")) return preview(form, submitter);
  event.preventDefault();
  send(form.parentElement, form);
});

document.addEventListener("input", ({ target }) => {
  if (!target.form?.matches("[data-editor]")) return;
  save(target.form.parentElement);
  target.form.querySelector("iframe")?.remove(); // the preview is of an older text now
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.ctrlKey || event.metaKey) return;
  // A browser sends a form on Enter in a one-line field, and presses a button while Enter is held.
  const isInAField = event.target.matches("[data-editor] input:not([type=file])");
  if (isInAField || (event.repeat && event.target.matches(".approval button"))) event.preventDefault();
});

// On a short screen, the stylesheet keeps the composer small beside a draft until it is used.
document.addEventListener("focusin", ({ target }) => {
  if (target.matches(".composer textarea")) target.form.dataset.used = "";
});

// The second click of a double click may land on the next draft's Send.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.matches(".decide button")) event.preventDefault();
});

// Tell someone who is typing that the draft has gone stale, or that a colleague has decided it.
document.addEventListener("protege:updated", () => {
  document.querySelectorAll("[data-verdict=pending]").forEach(async (verdict) => {
    const form = verdict.closest("form");
    const fresh = (await load(urlOf(form)))?.querySelector("[data-verdict]");
    if (!fresh || fresh.dataset.verdict === "pending" || form.ariaBusy) return;
    verdict.replaceWith(fresh);
    // The composer returns and takes room from the form, which could push this notice out of sight.
    if (form.contains(document.activeElement)) fresh.scrollIntoView({ block: "nearest" });
  });
});

for (const editor of document.querySelectorAll(".editor")) {
  const kept = recall(editor);
  if (!kept) continue;
  if ("ownPage" in editor.dataset) restore(editor, kept);
  else {
    // This page's own link knows where Send should lead. A draft that no longer waits has none.
    const links = [...editor.parentElement.querySelectorAll("[data-opens-editor]")];
    const link = links.find((one) => one.pathname === new URL(kept.url, location).pathname);
    open(editor, link?.href ?? kept.url);
  }
}
