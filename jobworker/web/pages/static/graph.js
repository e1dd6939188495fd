// Opens a workflow's graph on one step, and moves among its steps by key.
"use strict";

const graph = document.getElementById("graph");
let place = graph && document.getElementById(history.state?.place ?? graph.dataset.open);

const boxes = () => [...graph.querySelectorAll("a")];
const frame = (box) => box.querySelector("rect:last-of-type").getBBox();
const earlier = (box) => box.dataset.after.split(" ").filter(Boolean).map((step) => document.getElementById(`step-${step}`));
const later = (box) => [...graph.querySelectorAll(`[data-after~="${CSS.escape(box.id.slice("step-".length))}"]`)];
const inColumn = (box, side) => {
  const own = frame(box);
  return boxes().filter((other) => frame(other).x === own.x && Math.sign(frame(other).y - own.y) === side);
};
const NEIGHBOURS = {
  ArrowLeft: earlier,
  ArrowRight: later,
  ArrowUp: (box) => inColumn(box, -1),
  ArrowDown: (box) => inColumn(box, 1),
};

function nearest(box, others) {
  const own = frame(box);
  const distance = (other) => Math.hypot(frame(other).x - own.x, frame(other).y - own.y);
  return others.reduce((best, other) => (distance(other) < distance(best) ? other : best), others[0]);
}

// Only the graph scrolls, so that the page stays where it is.
function centre(box) {
  const [inner, outer] = [box, graph].map((node) => node.getBoundingClientRect());
  const left = inner.x - outer.x - Math.max(outer.width - inner.width, 0) / 2;
  graph.scrollBy(left, inner.y - outer.y - (outer.height - inner.height) / 2);
}

// A graph with too many lines comes without them.
function drawLines(box) {
  const pairs = [...earlier(box).map((other) => [other, box]), ...later(box).map((other) => [box, other])];
  const lines = pairs.map((pair) => {
    const [from, to] = pair.map(frame);
    const [x, y, endY] = [from.x + from.width, from.y + from.height / 2, to.y + to.height / 2];
    const line = document.createElementNS(box.namespaceURI, "path");
    line.setAttribute("d", `M${x} ${y}C${x + 40} ${y} ${to.x - 40} ${endY} ${to.x} ${endY}`);
    return line;
  });
  document.getElementById("lines")?.replaceChildren(...lines);
}

if (place) {
  centre(place);
  drawLines(place);
  graph.addEventListener("pointerover", ({ target }) => target.closest("a") && drawLines(target.closest("a")));
  graph.addEventListener("focusin", ({ target }) => target.matches("#graph a") && drawLines((place = target)));
  // The back button returns to the step that was opened.
  graph.addEventListener("click", ({ target }) => history.replaceState({ place: target.closest("a")?.id }, ""));
  graph.addEventListener("keydown", (event) => {
    if (!(event.key in NEIGHBOURS) || event.altKey || event.metaKey) return;
    event.preventDefault();
    const next = event.target === graph ? place : nearest(place, NEIGHBOURS[event.key](place));
    next?.focus({ preventScroll: true });
    if (next) centre(next);
  });
}
