const byId = (id) => document.getElementById(id);
const entries = [...document.querySelectorAll("[data-at]")];

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const category = byId("category")?.value;
  for (const entry of entries) {
    const text = entry.textContent.toLowerCase();
    entry.hidden = !words.every((word) => text.includes(word)) || (category && entry.dataset.category !== category);
  }
  byId("no-match").hidden = entries.some((entry) => !entry.hidden);
}

function sort() {
  const rank = byId("order").value === "score" ? (e) => -e.dataset.score : (e) => +e.dataset.at;
  for (const list of document.querySelectorAll(".entries")) {
    list.append(...[...list.children].sort((a, b) => rank(a) - rank(b)));
  }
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

byId("search").oninput = filter;
byId("category")?.addEventListener("change", filter);
byId("order").onchange = sort;
byId("heat").onchange = (change) => document.body.classList.toggle("no-heat", !change.target.checked);
for (const timeline of document.querySelectorAll(".timeline")) {
  timeline.onclick = (click) => goToNearest(timeline, click);
}
for (const card of document.querySelectorAll(".card")) {
  card.querySelector(".view").onclick = () => {
    card.classList.toggle("large");
    card.scrollIntoView({ block: "nearest" });
  };
}
