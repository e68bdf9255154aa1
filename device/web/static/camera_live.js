// Keeps each element with `data-camera` up to date. `templates/camera_parts.html` has its parts.

import { api, send, whileVisible } from "./api.js";

const STATUS_MS = 1000, PICTURE_MS = 250, SCORES_MS = 10000;
const PICTURES_A_ROUND = 3; // With more cameras in sight they take turns, so a page costs no more than that.
export const NOT_STORED = "That holds for now, but the disk cannot be written, so a restart may lose it.";

const trouble = document.getElementById("trouble");
const setText = (element, text) => element.textContent === text || (element.textContent = text);
export const complain = (text) => setText(trouble, text);

/** It sends itself a `status` event with each fresh `status`. */
export class Camera extends EventTarget {
  inSight = false;
  status = {};
  changes = 0;

  constructor(element) {
    super();
    this.element = element;
    this.name = element.dataset.camera;
    this.path = `api/cameras/${encodeURIComponent(this.name)}`;
    this.image = element.querySelector(".live > img");
    element.querySelector(".arm")?.addEventListener("click", () => this.set({ armed: !this.status.armed }));
    new IntersectionObserver((seen) => (this.inSight = seen.at(-1).isIntersecting)).observe(element);
  }

  async set(switches) {
    try {
      const reply = await api(`${this.path}/settings`, switches);
      this.changes++;
      this.show(reply);
      complain(reply.stored ? "" : NOT_STORED);
    } catch (error) {
      complain(error.message);
      trouble.scrollIntoView({ block: "nearest" });
    }
  }

  show(status) {
    this.status = status;
    const noPicture = status.armed === false ? "Disarmed" : "No picture";
    const texts = {
      ...status,
      curtain: !status.has_picture ? noPicture : status.live ? "" : "Not live: the last picture",
      score: status.score === null ? "" : `Now ${status.score.toFixed(1)}`,
    };
    for (const part of this.element.querySelectorAll("[data-show]")) setText(part, `${texts[part.dataset.show] ?? ""}`);
    for (const badge of this.element.querySelectorAll(".badge")) badge.dataset.tone = status.tone;
    for (const button of this.element.querySelectorAll(".arm")) setText(button, status.armed ? "Disarm" : "Arm");
    for (const bar of this.element.querySelectorAll("progress")) {
      Object.assign(bar, { value: status.learned, hidden: status.learned >= 1 });
    }
    if (this.image && !status.has_picture) this.showPicture(null);
    this.dispatchEvent(new Event("status"));
  }

  /** Return the latest picture as a Blob, or null if it has none by the time that arrives. */
  async picture(query = "") {
    const blob = await send(`${this.path}/picture.jpg${query}`).then((reply) => reply.blob()).catch(() => null);
    return this.status.has_picture ? blob : null;
  }

  showPicture(blob) {
    const { image } = this;
    URL.revokeObjectURL(image.src);
    image.hidden = !blob;
    if (!blob) return image.removeAttribute("src");
    image.onload = () => (image.parentElement.style.aspectRatio = `${image.naturalWidth}/${image.naturalHeight}`);
    image.src = URL.createObjectURL(blob);
  }

  async refreshPicture() {
    const blob = await this.picture();
    if (blob) this.showPicture(blob);
  }

  async refreshScores() {
    this.scoresAt = performance.now();
    const chart = await send(`${this.path}/scores.html`).then((reply) => reply.text()).catch(() => null);
    if (chart) this.element.querySelector(".scores").innerHTML = chart;
  }
}

export const cameras = [...document.querySelectorAll("[data-camera]")].map((element) => new Camera(element));

export function followStatus() {
  let lost = false;
  whileVisible(STATUS_MS, async () => {
    const changes = cameras.map((camera) => camera.changes);
    const all = await api("api/overview").catch((error) => error);
    if (all instanceof Error) complain(`${all.message} What you see may be out of date.`);
    else if (lost) complain("");
    lost = all instanceof Error;
    document.body.classList.toggle("lost", lost);
    if (lost) return;
    cameras.forEach((camera, index) => {
      const status = all.find((each) => each.name === camera.name);
      // An answer that was on its way during a change would undo it on the page.
      if (status && camera.changes === changes[index]) camera.show(status);
    });
  });
}

export function followPicturesAndScores() {
  const turns = [...cameras];
  whileVisible(PICTURE_MS, async () => {
    const due = turns.filter((each) => each.inSight && each.status.has_picture).slice(0, PICTURES_A_ROUND);
    for (const camera of due) turns.push(...turns.splice(turns.indexOf(camera), 1));
    await Promise.all(due.map((camera) => camera.refreshPicture()));
  });
  whileVisible(PICTURE_MS, async () => {
    for (const camera of cameras) {
      if (camera.inSight && performance.now() - (camera.scoresAt ?? -Infinity) > SCORES_MS) await camera.refreshScores();
    }
  });
}
