const byId = (id) => document.getElementById(id);
const entries = [...document.querySelectorAll("[data-at]")];

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const category = byId("category")?.value;
  for (const entry of entries) {
    const text = [...entry.querySelectorAll(".facts")].map((part) => part.textContent).join(" ").toLowerCase();
    entry.hidden = !words.every((word) => text.includes(word)) || (category && entry.dataset.category !== category);
  }
  byId("no-match").hidden = entries.some((entry) => !entry.hidden);
}

function sort() {
  const rank = byId("order").value === "score" ? (e) => -e.dataset.score : (e) => +e.dataset.shown;
  for (const list of document.querySelectorAll(".entries")) {
    const sorted = [...list.children].sort((a, b) => rank(a) - rank(b));
    if (sorted.some((entry, place) => entry !== list.children[place])) list.append(...sorted);
  }
}

function followControls() {
  filter();
  sort();
  document.body.classList.toggle("no-heat", !byId("heat").checked);
}

function copy(button) {
  // Unlike navigator.clipboard, this also works in a page that is served over plain HTTP.
  getSelection().selectAllChildren(button.previousElementSibling);
  button.textContent = document.execCommand("copy") ? "Copied" : "Selected: now copy it";
  button.onblur = () => (button.textContent = "Copy");
}

function goToNearest(timeline, click) {
  const plot = timeline.querySelector(".plot").getBoundingClientRect();
  const perPixel = (timeline.dataset.to - timeline.dataset.from) / plot.width;
  const time = +timeline.dataset.from + (click.clientX - plot.left) * perPixel;
  // A finger covers many events of a long day, and means one with a picture if there is one.
  const distance = (e) =>
    Math.max(e.dataset.at - time, time - e.dataset.at - e.dataset.length, 0) + (e.matches(".card") ? 0 : 8 * perPixel);
  const nearest = entries.filter((e) => !e.hidden).sort((a, b) => distance(a) - distance(b))[0];
  nearest?.focus({ preventScroll: true });
  nearest?.scrollIntoView({ block: "center" });
}

byId("controls").oninput = followControls;
// On Back, Forward and reload a browser refills the controls, up to just after these events, and tells nobody.
for (const event of ["pageshow", "popstate"]) addEventListener(event, () => setTimeout(followControls));
for (const timeline of document.querySelectorAll(".timeline")) {
  timeline.onclick = (click) => goToNearest(timeline, click);
}
for (const button of document.querySelectorAll(".copy")) button.onclick = () => copy(button);
