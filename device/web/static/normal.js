// The page "What is normal here".

import { api } from "./api.js";
import { cameras, complain, followStatus } from "./camera_live.js";

const [camera] = cameras;
const byId = (id) => document.getElementById(id);
const all = (selector) => document.querySelectorAll(selector);

// One picture lies behind all the maps, for as long as the camera is armed.
let asked = false;
camera.addEventListener("status", async () => {
  const { has_picture, has_model, armed } = camera.status;
  if (has_model && byId("nothing-yet")) location.reload();
  byId("disarmed").hidden = armed !== false;
  if (!has_picture) for (const image of all(".backdrop")) image.remove();
  if (!has_picture || asked || all(".backdrop").length || !all(".view").length) return;
  asked = true;
  const blob = await camera.picture("?plain");
  asked = false;
  if (!blob) return;
  const src = URL.createObjectURL(blob);
  for (const view of all(".view")) view.prepend(Object.assign(new Image(), { src, alt: "", className: "backdrop" }));
});

function showHour() {
  const hour = Number(byId("hour").value), days = Number(byId("days").value);
  byId("chosen-hour").textContent = byId("hour").ariaValueText = `${String(hour).padStart(2, "0")}:00`;
  byId("hour-mark")?.setAttribute("d", `M${(100 * (hour + 0.5)) / 24} 0V100`);
  for (const [key, value] of Object.entries({ slot: 24 * days + hour, hour, days })) {
    for (const part of all(`[data-${key}]`)) part.toggleAttribute("hidden", Number(part.dataset[key]) !== value);
  }
}

if (byId("hour")) {
  byId("hour").oninput = byId("days").onchange = showHour;
  showHour();
}

for (const button of all("#verdicts button")) {
  button.onclick = async () => {
    try {
      for (const id of button.value.split(" ")) await api(`api/events/${id}/verdict`, { verdict: null });
      location.reload();
    } catch (error) {
      complain(error.message);
      byId("trouble").scrollIntoView({ block: "nearest" });
    }
  };
}

followStatus();
