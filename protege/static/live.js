// On a notice, the page fetches itself and morphs each [data-live] element to its new form.
// The steps of a run at work, [data-steps], are fetched alone and at once; the rest follows.
// A page with none outside its nav opens no socket, since each one holds a thread of the server.
import { sharePresence } from "./presence.js";
import { watchButtons } from "./presses.js";
import { mustWait, watchSelection } from "./steady.js";
import { watchTicks } from "./ticks.js";

const UNHURRIED_MS = 700;
const RETRY_MS = 3000;
const HELD_MS = 1000;
const AWAY_MS = 60_000; // someone who looks up an order in another tab is still on the thread

const regions = () => [...document.querySelectorAll("[data-live]")];
const steps = () => document.querySelector("[data-steps]");
const thread = Number(document.querySelector("[data-thread]")?.dataset.thread) || null;

let streamed = null; // the latest text notice
let fetches = 0;
let shownPage = 0; // the number of the latest fetch of the page to have been shown
let shownSteps = { number: 0 }; // the same for the steps, with their element as it came
let link = [""]; // the words and tone for the state of the socket

function showStatus(...words) {
  link = words;
  paintStatus(...words);
}

function paintStatus(text, tone = "") {
  const status = document.getElementById("live-status");
  if (!status) return;
  status.textContent = text;
  status.className = `badge end ${tone}`;
}

// A [data-follow] pane that is scrolled to its end stays at its end. No other scroll is touched.
export function following() {
  const atEnd = (pane) => pane.scrollHeight - pane.scrollTop - pane.clientHeight < 4;
  const panes = [...document.querySelectorAll("[data-follow]")].filter(atEnd);
  return () => panes.forEach((pane) => (pane.scrollTop = pane.scrollHeight));
}

const placeOf = (notice) => document.getElementById(`stream-${notice.run}-${notice.turn}`);

function paint() {
  const place = streamed && placeOf(streamed);
  if (place) place.textContent = streamed.text;
}

// One fetch at a time. A notice that comes during one causes another, so none is missed.
function scheduled(update) {
  let dueAt = Infinity;
  let timer;
  let fetching = false;
  async function run() {
    fetching = true;
    dueAt = Infinity;
    const current = await update(++fetches).catch(() => false);
    fetching = false;
    runIn(current ? Infinity : RETRY_MS);
  }
  function runIn(ms) {
    dueAt = Math.min(dueAt, performance.now() + ms);
    clearTimeout(timer);
    if (fetching || dueAt === Infinity) return;
    const wait = dueAt - performance.now();
    if (wait > 0) timer = setTimeout(run, wait);
    else run();
  }
  return runIn;
}

export const refreshIn = scheduled(updatePage);
const refreshStepsIn = scheduled(updateSteps);

function showProgress() {
  if (!steps()) return refreshIn(0);
  refreshStepsIn(0);
  refreshIn(UNHURRIED_MS);
}

function get(url) {
  return fetch(url, { headers: { "HX-Request": "true" }, signal: AbortSignal.timeout(30_000) });
}

async function parsed(response) {
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

async function updatePage(number) {
  const url = location.href;
  const response = await get(url);
  if (response.redirected || [401, 403].includes(response.status)) {
    paintStatus("Signed out: reload", "wait");
    return true;
  }
  if (!response.ok) return response.status < 500;
  const page = await parsed(response);
  if (url !== location.href) return false; // the filters changed meanwhile
  shownPage = number;
  // Steps that were asked for later have overtaken this page, which must not take a card back.
  const { fresh } = shownSteps;
  if (shownSteps.number > number) page.getElementById(fresh.id)?.replaceWith(fresh);
  const held = await morph(regions(), page);
  paintStatus(...(held ? ["Update waiting", "wait"] : link));
  if (held) refreshIn(HELD_MS);
  document.dispatchEvent(new Event("protege:updated"));
  return true;
}

// A fault here is left to the fetch of the page, which always follows.
async function updateSteps(number) {
  const { id, dataset } = steps() ?? {};
  const response = id && (await get(dataset.steps));
  if (!response?.ok) return true;
  const part = await parsed(response);
  const [target, fresh] = [document.getElementById(id), part.getElementById(id)];
  if (!target || !fresh || shownPage > number) return true;
  shownSteps = { number, fresh };
  await morph([target], part);
  return true;
}

// Says whether any of the targets had to wait.
async function morph(targets, page) {
  const afterwards = [unfoldingNew(page), paint, following(), watchSelection(), watchTicks(), watchButtons()];
  let held = false;
  const swaps = targets.map((target) => {
    const fresh = page.getElementById(target.id);
    if (!fresh) return null;
    if (mustWait(target, fresh)) return (held = true);
    const text = fresh.outerHTML;
    return htmx.swap({ text, target, sourceElement: target, swap: "outerMorph settle:0" });
  });
  await Promise.all(swaps);
  for (const step of afterwards) step();
  return held;
}

// The morph leaves `open` alone, even on a fold that it makes anew, as for a run that has just ended.
function unfoldingNew(page) {
  const isNew = (id) => !document.getElementById(id)?.matches("details");
  const ids = [...page.querySelectorAll("details[open][id]")].map(({ id }) => id).filter(isNew);
  return () => ids.forEach((id) => document.getElementById(id)?.setAttribute("open", ""));
}

function connect() {
  const socket = io({
    path: document.querySelector("meta[name=socket]").content,
    addTrailingSlash: false,
    transports: ["websocket"],
    auth: { thread },
    autoConnect: !document.hidden,
  });
  sharePresence(socket);
  const retry = () => {
    if (!document.hidden) socket.connect();
  };
  socket.on("connect", () => {
    showStatus("Live", "ok");
    refreshIn(0); // for whatever happened while there was no socket
  });
  socket.on("disconnect", (reason) => {
    showStatus("Reconnecting");
    if (reason === "io server disconnect") setTimeout(retry);
  });
  socket.on("connect_error", () => {
    if (!document.getElementById("live-status")?.textContent) showStatus("Not live");
    refreshIn(RETRY_MS); // behind a proxy that passes no sockets, the page still keeps up
  });
  socket.on("changed", (notice) => {
    if (notice.run === streamed?.run) streamed = null;
    if (!thread || notice.thread !== thread) return refreshIn(UNHURRIED_MS);
    showProgress();
    if (notice.run) refreshIn(0); // it has started or stopped, which shows all over the page
  });
  socket.on("text", (notice) => {
    const isNewTurn = notice.run !== streamed?.run || notice.turn !== streamed?.turn;
    if (isNewTurn && !placeOf(notice)) showProgress();
    streamed = notice;
    const follow = following();
    paint();
    follow();
  });
  let leaving;
  document.addEventListener("visibilitychange", () => {
    clearTimeout(leaving);
    if (document.hidden) leaving = setTimeout(() => socket.disconnect(), thread ? AWAY_MS : 0);
    retry();
  });
  addEventListener("pagehide", () => socket.disconnect());
}

if (regions().some((region) => !region.closest(".nav"))) {
  if (window.htmx && window.io) connect();
  else showStatus("Not live");
}
