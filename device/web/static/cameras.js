// The page of all cameras.

import { cameras, followPicturesAndScores, followStatus } from "./camera_live.js";

const MOST_NAMED = 5;
const summary = document.getElementById("summary");

function sumUp() {
  const ailing = cameras.filter((camera) => camera.status.tone === "bad").map((camera) => camera.name);
  const labels = cameras.map((camera) => camera.status.label).filter(Boolean);
  const counts = [...new Set(labels)].map((label) => `${label}: ${labels.filter((each) => each === label).length}.`);
  const more = ailing.length > MOST_NAMED ? " and more" : "";
  const text = counts.join(" ") + (ailing.length ? ` Look at ${ailing.slice(0, MOST_NAMED).join(", ")}${more}.` : "");
  if (summary.textContent !== text) summary.textContent = text;
}

if (cameras.length > 1) for (const camera of cameras) camera.addEventListener("status", sumUp);
followStatus();
followPicturesAndScores();
