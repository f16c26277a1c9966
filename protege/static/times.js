// Keeps relative times current, by the steps of `relative` in display.py, and makes titles local.
const UNITS = [["d", 86400], ["h", 3600], ["min", 60]];
const exact = new Intl.DateTimeFormat(undefined, { dateStyle: "full", timeStyle: "long" });
const brief = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

function relative(seconds) {
  for (const [unit, size] of UNITS) {
    const count = Math.floor(Math.abs(seconds) / size);
    if (count) return seconds > 0 ? `${count} ${unit} ago` : `in ${count} ${unit}`;
  }
  return seconds > -5 ? "just now" : "in a moment"; // the two clocks may differ a little
}

function update() {
  for (const element of document.querySelectorAll("time[datetime]")) {
    const time = new Date(element.dateTime);
    const seconds = (Date.now() - time) / 1000;
    element.title = exact.format(time);
    const isExact = "exact" in element.dataset;
    if (!isExact && Math.abs(seconds) >= 7 * 86400) continue;
    const words = isExact ? brief.format(time) : relative(seconds);
    if (element.textContent !== words) element.textContent = words;
  }
}

// A form that takes a time tells the server which zone it is in, and tells the operator too.
const { timeZone } = exact.resolvedOptions();
for (const element of timeZone ? document.querySelectorAll("[data-zone]") : []) {
  element[element.matches("input") ? "value" : "textContent"] = timeZone;
}

update();
setInterval(update, 20_000);
document.addEventListener("htmx:after:swap", update);
