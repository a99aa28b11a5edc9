// Pan, zoom, search, details and the insides of folded calls. The spec's text reaches the page only through textContent.
"use strict";
const byId = (id) => document.getElementById(id);
const detailsOfPictures = JSON.parse(byId("details").textContent);
const stage = document.querySelector("main");
const templates = document.querySelectorAll("template");
const panel = document.querySelector("aside");
const search = byId("search");
const DRAG_PIXELS = 4;
const view = { x: 0, y: 0, scale: 1 };
// The pictures that lead to the one on the stage, each with the view that it was left in.
const trail = [];
let shown, picture, details;

function show(changes) {
  Object.assign(view, changes);
  picture.style.transform = `translate(${view.x}px, ${view.y}px) scale(${view.scale})`;
}

function fit() {
  const [width, height] = [picture.width.baseVal.value, picture.height.baseVal.value];
  const scale = Math.min(1, stage.clientWidth / width, stage.clientHeight / height);
  show({
    scale,
    x: (stage.clientWidth - width * scale) / 2,
    y: (stage.clientHeight - height * scale) / 2,
  });
}

// The point (x, y) of the stage stays where it is.
function zoom(factor, x = stage.clientWidth / 2, y = stage.clientHeight / 2) {
  const scale = Math.min(8, Math.max(0.002, view.scale * factor));
  const ratio = scale / view.scale;
  show({ scale, x: x - (x - view.x) * ratio, y: y - (y - view.y) * ratio });
}

function centreOn(element) {
  zoom(1 / view.scale);
  const [box, frame] = [element.getBoundingClientRect(), stage.getBoundingClientRect()];
  show({
    x: view.x + (frame.left + frame.right - box.left - box.right) / 2,
    y: view.y + (frame.top + frame.bottom - box.top - box.bottom) / 2,
  });
}

function markOnly(name, elements) {
  picture.querySelectorAll(`.${name}`).forEach((element) => element.classList.remove(name));
  elements.forEach((element) => element.classList.add(name));
}

function select(element) {
  panel.hidden = !element;
  markOnly("selected", element ? [element] : []);
  const edges = element ? picture.querySelectorAll(`.from-${element.id}, .to-${element.id}`) : [];
  markOnly("attached", edges);
  if (!element) return;
  const { title, text, kind, values, place, source } = details[element.id];
  byId("name").textContent = title || text;
  byId("kind").textContent = kind;
  byId("place").textContent = place;
  byId("values").replaceChildren();
  for (const value of values) {
    const row = byId("values").insertRow();
    value.forEach((cell) => (row.insertCell().textContent = cell));
  }
  byId("source").hidden = !source;
  source?.forEach((part, index) => (byId("source").children[index].textContent = part));
}

let matches = [];
let current = -1;

function find() {
  const wanted = search.value.trim().toLowerCase();
  const holds = ({ title, text, values }) =>
    [title, text, ...values.flat()].some((words) => words.toLowerCase().includes(wanted));
  matches = wanted ? Object.keys(details).filter((id) => holds(details[id])).map(byId) : [];
  current = -1;
  markOnly("match", matches);
  stage.classList.toggle("searching", wanted !== "");
  byId("count").textContent = wanted ? `${matches.length} found` : "";
}

function visit(step) {
  if (!matches.length) return;
  if (step < 0 && current < 0) current = 0;
  current = (current + step + matches.length) % matches.length;
  byId("count").textContent = `${current + 1} of ${matches.length}`;
  centreOn(matches[current]);
  select(matches[current]);
}

function display(number) {
  shown = number;
  details = detailsOfPictures[number];
  picture = templates[number].content.firstElementChild.cloneNode(true);
  stage.replaceChildren(picture);
  byId("back").hidden = !trail.length;
  find();
  fit();
}

// The details of the box stay on show, to say which call this is.
function enter(number) {
  trail.push([shown, { ...view }]);
  display(number);
}

function leave() {
  const [number, left] = trail.pop();
  display(number);
  select(null);
  show(left);
}

let press = null;

stage.addEventListener("pointerdown", (event) => {
  if (event.button !== 0 || !event.isPrimary) return;
  press = { ...view, left: event.clientX, top: event.clientY, target: event.target, moved: false };
  stage.setPointerCapture(event.pointerId);
});
stage.addEventListener("pointermove", (event) => {
  if (!press || !event.isPrimary) return;
  const [across, down] = [event.clientX - press.left, event.clientY - press.top];
  press.moved ||= Math.hypot(across, down) > DRAG_PIXELS;
  if (press.moved) show({ x: press.x + across, y: press.y + down });
});
stage.addEventListener("pointerup", () => {
  if (press && !press.moved) {
    // A tag stands for the box whose id starts its own.
    const pressed = press.target.closest(".node, .cluster");
    select(pressed && byId(pressed.id.split("_")[0]));
    if (details[pressed?.id]?.inside) enter(details[pressed.id].inside);
  }
  press = null;
});
stage.addEventListener("pointercancel", () => (press = null));
stage.addEventListener("wheel", (event) => {
  event.preventDefault();
  const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30);
  zoom(Math.exp(-pixels / 400), event.clientX, event.clientY - stage.offsetTop);
}, { passive: false });

search.addEventListener("input", find);
search.addEventListener("keydown", (event) => {
  if (event.key === "Enter") visit(event.shiftKey ? -1 : 1);
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    search.value = "";
    find();
    select(null);
  } else if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});
byId("zoom-in").addEventListener("click", () => zoom(1.5));
byId("zoom-out").addEventListener("click", () => zoom(1 / 1.5));
byId("fit").addEventListener("click", fit);
byId("back").addEventListener("click", leave);
display(0);
