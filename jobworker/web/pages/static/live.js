// Keeps a page up to date: reads it again from the server, and changes only what differs.
"use strict";

const PATIENCE_MS = 15000;
const pauseButton = document.getElementById("pause");
const contact = document.getElementById("contact");
let paused = false;
let lastContact = new Date();
let lastProblem;

// Each open tab costs the server, and each open log a service, so only one that is looked at follows.
const isFollowing = () => !paused && !document.hidden;
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const localTime = (date) => date.toLocaleString("sv-SE"); // That is ISO 8601's order.

function localize(root) {
  for (const time of root.querySelectorAll("time")) {
    time["clock" in time.dataset ? "textContent" : "title"] = localTime(new Date(time.dateTime));
  }
}

async function read(address, patience = PATIENCE_MS) {
  const reply = await fetch(address, { signal: AbortSignal.timeout(patience) });
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  localize(page);
  if (reply.ok) return { page };
  if (reply.status === 401) location.reload(); // The form for signing in takes the page's place.
  return { problem: page.getElementById("detail")?.textContent ?? `The server answered ${reply.status}.` };
}

// Nodes that stay are kept, and with them the focus, the selection and each box's scroll position.
function updateChildren(old, fresh) {
  const key = (node) => `${node.nodeName} ${node.getAttribute?.("id") ?? ""}`;
  const unused = Map.groupBy(old.childNodes, key);
  const pairs = [...fresh.childNodes].map((node) => [unused.get(key(node))?.shift(), node]);
  for (const node of [...unused.values()].flat()) node.remove();
  let next = old.firstChild;
  for (const [kept, node] of pairs) {
    // An element that is moved loses the focus, so the text around it moves instead.
    while (kept instanceof Element && next instanceof Text) next = next.nextSibling;
    if (kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? node, next);
    if (kept) update(kept, node);
  }
}

function update(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (!old.matches("[data-part], [data-log], [data-drawn]")) updateChildren(old, fresh);
}

// A question must not change while it is being answered.
const isAsking = () => document.querySelector(":popover-open") !== null;

function show(page) {
  const wasProblem = document.getElementById("problem");
  const differs = (name) => page.body.dataset[name] !== document.body.dataset[name];
  if (wasProblem || differs("version") || differs("viewer")) return location.reload();
  document.title = page.title;
  for (const part of document.querySelectorAll("[data-live]")) updateChildren(part, page.getElementById(part.id));
}

function showContact() {
  const since = `Lost contact. This page is from ${localTime(lastContact)}, and keeps trying.`;
  const text = lastProblem && !document.getElementById("problem") ? `${since} ${lastProblem}` : "";
  if (contact.textContent !== text) contact.textContent = text;
  const state = paused ? "Paused" : lastProblem ? "Offline" : "Live";
  pauseButton.textContent = pauseButton.dataset.state = state;
}

async function followPage(everyMs) {
  let pause = everyMs;
  while (true) {
    await sleep(pause);
    while (!isFollowing() || isAsking()) await sleep(200);
    const began = performance.now();
    const { page, problem } = await read(location.href, Math.max(PATIENCE_MS, 4 * everyMs)).catch(() => ({
      problem: "The server does not answer.",
    }));
    lastProblem = problem;
    showContact();
    if (page && !paused && !isAsking()) {
      lastContact = new Date();
      show(page);
      loadParts();
    }
    // A page that is slow to make is read less often.
    pause = page ? Math.max(everyMs, 4 * (performance.now() - began)) : 2000;
  }
}

// A part has its own address. It is read when its edition changes, and every data-refresh seconds if that is set.
const loaded = new WeakMap();

function loadParts() {
  document.querySelectorAll("[data-part]").forEach(async (part) => {
    const { edition, refresh, title } = part.dataset;
    const last = loaded.get(part);
    if (last?.busy || (last?.edition === edition && Date.now() < last.dueAt)) return;
    loaded.set(part, { busy: true });
    const { page, problem } = await read(part.dataset.part, 4 * PATIENCE_MS).catch(() => ({ problem: "No answer." }));
    if (page) updateChildren(part, page.body);
    else part.replaceChildren(element("h2", "", title), element("p", "foot warning", problem));
    loaded.set(part, { edition, dueAt: Date.now() + 1000 * (page ? Number(refresh) || Infinity : 30) });
  });
}

function element(name, className, textContent) {
  return Object.assign(document.createElement(name), { className, textContent });
}

localize(document);
const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
document.getElementById("zone")?.replaceChildren(zone);
// The server reads typed times in this zone, and draws the chart in it.
const wasZoneKnown = document.cookie.split("; ").includes(`zone=${zone}`);
document.cookie = `zone=${zone}; path=/; max-age=31536000; samesite=lax`;
if (!wasZoneKnown && document.getElementById("chart")) read(location.href).then(({ page }) => page && show(page));
loadParts();
if (Number(document.body.dataset.refresh)) {
  pauseButton.hidden = false;
  pauseButton.addEventListener("click", () => {
    paused = !paused;
    showContact();
  });
  showContact();
  followPage(1000 * document.body.dataset.refresh);
}
