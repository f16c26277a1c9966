// Ticking threads for a bulk action. Without this, the box for the whole page names every row itself.
const boxes = () => [...document.querySelectorAll("input[name=ticked]")];

function showTicks() {
  const page = document.getElementById("tick-page");
  const count = boxes().filter((box) => box.checked).length;
  if (page) {
    page.checked = count > 0 && count === boxes().length;
    page.indeterminate = count > 0 && !page.checked;
  }
  const words = document.getElementById("ticked-count");
  if (words) words.textContent = count ? `${count} ticked` : "";
}

// Call this before a live update, and what it returns after. Morphing resets every box.
export function watchTicks() {
  const ticked = boxes().filter((box) => box.checked).map((box) => box.id);
  return () => {
    for (const box of boxes()) box.checked = ticked.includes(box.id);
    showTicks();
  };
}

document.addEventListener("change", ({ target }) => {
  if (target.id === "tick-page") for (const box of boxes()) box.checked = target.checked;
  if (target.form?.id === "bulk") showTicks();
});

// The filters have replaced the list.
document.addEventListener("htmx:finally:request", showTicks);

// A row that arrived after the page's box was ticked must not be sent with it.
document.getElementById("bulk")?.addEventListener("formdata", ({ formData }) => formData.delete("page"));

document.addEventListener("keydown", ({ key, target, repeat, ctrlKey, metaKey, altKey }) => {
  if (key !== "x" || repeat || ctrlKey || metaKey || altKey) return;
  target.closest("#thread-list li")?.querySelector("input[name=ticked]").click();
});
