// Asks before a link or another form's button throws away what was typed.
// A [data-draft] form needs no question, since drafts.js keeps it. editor.js keeps its own too.
const QUESTION = "Your changes on this page are not saved, and will be lost. Continue without saving?";

const touched = new WeakSet();
let agreed = false;

function differs(field) {
  if (field.matches("[type=checkbox], [type=radio]")) return field.checked !== field.defaultChecked;
  if (!field.matches("select")) return field.value !== field.defaultValue;
  const given = [...field.options].findIndex((option) => option.defaultSelected);
  return field.selectedIndex !== Math.max(given, 0);
}

// A form that came back from the server, as with an error, is [data-unsaved] from the start.
const isUnsaved = (form) =>
  form.hasAttribute("data-unsaved") ||
  (touched.has(form) && [...form.querySelectorAll("input, textarea, select")].some(differs));
const unsaved = () =>
  [...document.querySelectorAll("form[method=post]:not([data-draft], [data-editor], [data-nothing-to-save])")].filter(isUnsaved);

document.addEventListener("input", ({ target }) => {
  if (target.form) touched.add(target.form);
  agreed = false;
});

function askFirst(event) {
  if (event.target.getAttribute("method") !== "post") return;
  agreed = unsaved().every((form) => form === event.target) || confirm(QUESTION);
  if (!agreed) event.preventDefault();
}
document.addEventListener("submit", askFirst, { capture: true });

addEventListener("beforeunload", (event) => {
  if (!agreed && unsaved().length) event.preventDefault();
  agreed = false;
});
