// The Events page: keeps the cards current, plays clips, enlarges pictures and gives verdicts.

import { address, send, whileVisible } from "./api.js";

const POLL_MS = 400;
const cards = document.getElementById("cards");
const news = document.querySelector("#news button");
const trouble = document.getElementById("trouble");
const large = document.getElementById("large");
const marked = new WeakSet(); // These stay when they no longer pass the filter, so that Undo is at hand.
let unseen = 0;

const events = (list = cards) => [...list.querySelectorAll(".event")];
const isPlaying = (card) => card.querySelector("video")?.paused === false;

function isOnScreen(card) {
  const { top, bottom } = card.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

/** Return the list of cards for a query, or null if it is the one that was `seen`. */
async function fetchCards(query) {
  const response = await send(`api/cards?${new URLSearchParams(query)}`);
  if (response.status === 204) return null;
  const template = document.createElement("template");
  template.innerHTML = await response.text();
  return template.content.getElementById("cards");
}

/** Bring one part up to date. The focus stays on the same control, or else goes to the first. */
function updatePart(part, fresh) {
  if (part.innerHTML === fresh.innerHTML) return;
  const controls = () => [...part.querySelectorAll("a, button")];
  const focused = controls().indexOf(document.activeElement);
  const scrolled = part.querySelector("ol")?.scrollLeft;
  part.replaceChildren(...fresh.childNodes);
  part.querySelector("ol")?.scrollTo(scrolled, 0);
  if (focused >= 0) (controls()[focused] ?? controls()[0])?.focus({ preventScroll: true });
}

function updateCard(card, fresh) {
  card.querySelector(".day").textContent = fresh.querySelector(".day").textContent;
  for (const part of fresh.querySelectorAll("[data-part]")) {
    updatePart(card.querySelector(`[data-part="${part.dataset.part}"]`), part);
  }
}

/** The card that must not move: one that is in use or, on a scrolled page, the first that can be seen. */
function anchor() {
  const shown = events().filter(isOnScreen);
  const inUse = shown.find(isPlaying) ?? shown.find((card) => card.contains(document.activeElement));
  return inUse ?? (cards.getBoundingClientRect().top < 0 ? shown[0] : undefined);
}

function merge(list) {
  const fixed = anchor();
  const place = () => fixed?.querySelector(".card").getBoundingClientRect().top;
  const [before, disarmed] = [place(), JSON.parse(list.dataset.disarmed)];
  const ending = document.getElementById("ending");
  for (const card of events()) {
    const isDark = disarmed.includes(card.dataset.camera);
    if (isDark && card.querySelector("img, video")) {
      card.querySelector("video")?.remove();
      large.close();
    }
    const isHeld = marked.has(card) || isPlaying(card) || (fixed && isOnScreen(card));
    if (!list.querySelector(`#${card.id}`) && (isDark || !isHeld)) card.remove();
  }
  const added = [];
  for (const fresh of events(list)) {
    const known = document.getElementById(fresh.id);
    if (known) {
      updateCard(known, fresh);
    } else {
      const older = events().find((card) => Number(card.dataset.number) < Number(fresh.dataset.number));
      (older ?? ending).before(fresh);
      added.push(fresh);
    }
  }
  for (const card of events()) {
    card.querySelector(".day").hidden = card.dataset.day === card.previousElementSibling?.dataset.day;
  }
  updatePart(ending, list.querySelector("#ending"));
  cards.dataset.version = list.dataset.version;
  if (fixed?.isConnected) scrollBy(0, place() - before);
  showNews(unseen + added.filter((card) => card.getBoundingClientRect().top < 0).length);
}

function showNews(count) {
  unseen = count;
  news.hidden = !count;
  news.textContent = `↑ ${count} new event${count === 1 ? "" : "s"}`;
}

async function refresh() {
  try {
    const asked = Object.fromEntries(new URLSearchParams(location.search));
    const list = await fetchCards({ ...asked, seen: cards.dataset.version });
    if (list) merge(list);
    trouble.hidden = true;
  } catch (error) {
    trouble.textContent = `${error.message} New events may be missing here.`;
    trouble.hidden = false;
  }
}

async function giveVerdict(card, button) {
  const [group, incident] = [card.dataset.group, button.closest("[data-incident]")?.dataset.incident];
  const subject = incident ? `events/${incident}` : `groups/${group}`;
  marked.add(card);
  await send(`api/${subject}/verdict`, { verdict: button.dataset.verdict || null });
  updateCard(card, events(await fetchCards({ group }))[0]);
}

async function play(card, { clip, offset }, say) {
  // The server converts a clip when it is first asked for, and says when to ask again.
  for (;;) {
    say("Getting the clip ready…");
    const response = await fetch(address(clip), { headers: { Range: "bytes=0-0" } });
    if (response.ok) break;
    if (!response.headers.has("Retry-After")) throw new Error((await response.json()).error);
    await new Promise((wake) => setTimeout(wake, 1000));
  }
  const video = document.createElement("video");
  Object.assign(video, { controls: true, muted: true, playsInline: true, autoplay: true });
  video.src = `${address(clip)}#t=${offset}`;
  video.addEventListener("error", () => say("This browser cannot play the clip.", true));
  video.addEventListener("ended", () => document.fullscreenElement || stop(card, video));
  card.querySelector("video")?.remove();
  card.querySelector(".seen .frame").append(video);
  video.scrollIntoView({ block: "nearest" });
}

/** Show the picture again. */
function stop(card, video) {
  if (document.activeElement === video) card.querySelector("[data-clip]")?.focus({ preventScroll: true });
  video.remove();
}

cards.addEventListener("click", async ({ target }) => {
  const [button, card] = [target.closest("button"), target.closest(".event")];
  if (!button || !card) return;
  const status = card.querySelector(".status");
  const say = (text, isError = false) => {
    status.textContent = text;
    status.classList.toggle("error", isError);
  };
  try {
    if ("verdict" in button.dataset) await giveVerdict(card, button);
    else if (button.dataset.clip) await play(card, button.dataset, say);
    else enlarge(button.querySelector("img"));
    say("");
  } catch (error) {
    say(error.message, true);
  }
});

function enlarge({ src, alt }) {
  Object.assign(large.querySelector("img"), { src, alt });
  large.showModal();
}

large.addEventListener("click", () => large.close());
news.addEventListener("click", () => {
  scrollTo(0, 0);
  events()[0]?.querySelector("button").focus({ preventScroll: true });
});
addEventListener("scroll", () => unseen && cards.getBoundingClientRect().top >= 0 && showNews(0));
addEventListener("pageshow", () => document.getElementById("filters").reset());
whileVisible(POLL_MS, refresh);
