// Drawing zones and ignored areas. An area is `{name, corners}`, and an ignored one has no name.

import { api } from "./api.js";
import { NOT_STORED } from "./camera_live.js";

const STEP = 0.01, LARGE_STEP = 0.05;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const byId = (id) => document.getElementById(id);
const editor = byId("editor"), shapes = editor.querySelector("svg"), handles = editor.querySelector(".handles");
let saved, areas, chosen = null, corner = 0;

const isZone = (area) => "name" in area;
const kind = (area) => (isZone(area) ? "zone" : "ignored");
const rounded = (value) => Math.round(value * 1e4) / 1e4;
const centre = (corners) => [0, 1].map((axis) => corners.reduce((sum, at) => sum + at[axis], 0) / corners.length);
const place = (element, [x, y]) => Object.assign(element.style, { left: `${100 * x}%`, top: `${100 * y}%` });
const toJson = () => ({ zones: areas.filter(isZone), ignore: areas.filter((a) => !isZone(a)).map((a) => a.corners) });
const isChanged = () => JSON.stringify(toJson()) !== JSON.stringify({ zones: saved.zones, ignore: saved.ignore });

function load(reply) {
  saved = reply;
  areas = structuredClone([...reply.zones, ...reply.ignore.map((corners) => ({ corners }))]);
  byId("from-page").hidden = !reply.drawn;
  byId("from-file").hidden = reply.drawn;
  chosen = null;
  list();
}

/** Where a pointer is, in fractions of the view. */
function pointed({ clientX, clientY }) {
  const { left, top, width, height } = handles.getBoundingClientRect();
  return [(clientX - left) / width, (clientY - top) / height];
}

/** Move corners together, as far as they all stay in the view. */
function move(corners, by) {
  for (const axis of [0, 1]) {
    const values = corners.map((at) => at[axis]);
    const shift = Math.min(Math.max(by[axis], -Math.min(...values)), 1 - Math.max(...values));
    for (const at of corners) at[axis] = rounded(at[axis] + shift);
  }
  draw();
}

function draw() {
  shapes.replaceChildren(...areas.map((area) => {
    const shape = document.createElementNS(shapes.namespaceURI, "path");
    shape.setAttribute("d", `M${area.corners.join("L")}Z`);
    shape.setAttribute("class", `${kind(area)}${area === chosen ? " chosen" : ""}`);
    shape.onclick = () => chosen || choose(area);
    return shape;
  }));
  for (const label of handles.querySelectorAll("span")) label.remove();
  for (const zone of areas.filter((area) => isZone(area) && !chosen)) {
    const label = Object.assign(document.createElement("span"), { textContent: zone.name });
    place(label, centre(zone.corners));
    handles.append(label);
  }
  handles.querySelectorAll("button").forEach((button, index) => {
    place(button, chosen.corners[index] ?? centre(chosen.corners));
    button.classList.toggle("current", index === corner);
  });
  byId("unsaved").hidden = !isChanged();
  if (isChanged()) tell("");
}

function handle(corners, label, text = "") {
  const button = Object.assign(document.createElement("button"), { ariaLabel: label, textContent: text });
  button.onpointerdown = (down) => {
    const grip = pointed(down).map((value, axis) => value - corners[0][axis]);
    button.setPointerCapture(down.pointerId);
    button.focus(); // A drag by touch gives no focus.
    button.onpointermove = (event) => move(corners, pointed(event).map((at, i) => at - grip[i] - corners[0][i]));
  };
  button.onlostpointercapture = () => (button.onpointermove = null);
  button.onkeydown = (event) => {
    if (event.key in ARROWS) move(corners, ARROWS[event.key].map((way) => way * (event.shiftKey ? LARGE_STEP : STEP)));
    else if (["Delete", "Backspace"].includes(event.key) && corners.length === 1) removeCorner();
    else return;
    event.preventDefault();
  };
  return button;
}

/** Give one area, or none, the handles. The one at `index` gets the focus. */
function choose(area, index = 0) {
  [chosen, corner] = [area, index];
  const buttons = (area?.corners ?? []).map((at, number) => {
    const button = handle([at], `Corner ${number + 1}`);
    button.onfocus = () => {
      corner = number;
      draw();
    };
    return button;
  });
  handles.replaceChildren(...buttons, ...(area ? [handle(area.corners, "Move the whole area", "✥")] : []));
  byId("how").hidden = byId("corner-tools").hidden = !area;
  byId("remove-corner").disabled = buttons.length <= 3;
  byId("areas").querySelectorAll(".choose").forEach((button, row) => (button.ariaPressed = areas[row] === area));
  draw();
  buttons[index]?.focus();
}

function list() {
  byId("areas").replaceChildren(...areas.map((area) => {
    const row = byId("area-row").content.cloneNode(true);
    const [button, name, remove] = row.querySelector("li").children;
    const number = areas.filter((other) => kind(other) === kind(area)).indexOf(area) + 1;
    button.textContent = `${isZone(area) ? "Zone" : "Ignored area"} ${number}`;
    button.classList.add(kind(area));
    button.onclick = () => choose(area === chosen ? null : area);
    Object.assign(name, { hidden: !isZone(area), value: area.name ?? "" });
    name.oninput = () => {
      area.name = name.value;
      draw();
    };
    remove.ariaLabel = `Remove ${button.textContent.toLowerCase()}`;
    remove.onclick = () => {
      areas.splice(areas.indexOf(area), 1);
      chosen = null;
      list();
      byId("add-zone").focus();
    };
    return row;
  }));
  choose(chosen);
}

function add(fields) {
  chosen = { ...fields, corners: [[0.3, 0.3], [0.7, 0.3], [0.7, 0.7], [0.3, 0.7]] };
  areas.push(chosen);
  list();
}

/** Put a corner into the side whose way round it lengthens least. */
function addCorner(point) {
  const { corners } = chosen, apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
  const detours = corners.map((from, index) => {
    const to = corners[(index + 1) % corners.length];
    return apart(from, point) + apart(point, to) - apart(from, to);
  });
  const index = detours.indexOf(Math.min(...detours)) + 1;
  corners.splice(index, 0, point.map((value) => rounded(Math.min(Math.max(value, 0), 1))));
  choose(chosen, index);
}

function removeCorner() {
  if (chosen.corners.length <= 3) return;
  chosen.corners.splice(corner, 1);
  choose(chosen, Math.max(corner - 1, 0));
}

function tell(text, isError = false) {
  Object.assign(byId("outcome"), { textContent: text, className: isError ? "error" : "" });
}

/** Start editing the areas that are read and written at `path`. */
export function editAreas(path) {
  async function store(body, method) {
    try {
      load(await api(path, body, method));
      tell(saved.stored ? "Saved, and in use now." : NOT_STORED, !saved.stored);
    } catch (error) {
      tell(`Not saved. ${error.message}`, true);
    }
  }

  // It captures, to see the click before a shape does, which may then become the chosen one.
  shapes.addEventListener("click", (event) => chosen && addCorner(pointed(event)), true);
  byId("add-zone").onclick = () => add({ name: "" });
  byId("add-ignored").onclick = () => add({});
  byId("add-corner").onclick = () => addCorner(centre([chosen.corners[corner], chosen.corners[corner + 1] ?? chosen.corners[0]]));
  byId("remove-corner").onclick = removeCorner;
  byId("save").onclick = () => store(toJson(), "PUT");
  byId("discard").onclick = () => {
    load(saved);
    tell("");
  };
  byId("reset").onclick = () => confirm("Delete the areas that were saved here?") && store(undefined, "DELETE");
  addEventListener("beforeunload", (event) => isChanged() && event.preventDefault());
  load(JSON.parse(editor.dataset.areas));
}
