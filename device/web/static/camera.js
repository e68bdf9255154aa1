// One camera's page.

import { editAreas } from "./camera_areas.js";
import { cameras, followPicturesAndScores, followStatus } from "./camera_live.js";

const [camera] = cameras;
const byId = (id) => document.getElementById(id);

// The slider is logarithmic, so that half and twice lie equally far from the middle.
const slider = byId("sensitivity"), usual = byId("usual-sensitivity");
Object.assign(slider, { min: Math.log2(slider.dataset.least), max: Math.log2(slider.dataset.most) });
const chosen = () => Number((2 ** slider.value).toFixed(2));
const showChosen = () => (document.querySelector("output").textContent = slider.ariaValueText = chosen());
let sliding = false, sent = Promise.resolve();
slider.oninput = () => {
  sliding = true;
  showChosen();
};
slider.onchange = () => {
  const sensitivity = chosen();
  // One after the other, or an earlier value could arrive last.
  sent = sent.then(() => camera.set({ sensitivity })).then(() => (sliding &&= chosen() !== sensitivity));
};
slider.onblur = () => (sliding = false);
usual.onclick = () => {
  slider.focus();
  camera.set({ sensitivity: Number(usual.value) });
};

camera.addEventListener("status", () => {
  const { sensitivity, has_model } = camera.status;
  if (sliding) showChosen();
  else Object.assign(slider, { value: Math.log2(sensitivity), ariaValueText: sensitivity });
  usual.hidden = sensitivity === Number(usual.value);
  byId("downloads").hidden = !has_model;
  byId("no-model").hidden = has_model;
});

editAreas(`${camera.path}/areas`);
followStatus();
followPicturesAndScores();
