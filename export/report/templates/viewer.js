{
  const [viewer, title, stage, zoomButton, closeButton] = ["", "-title", "-stage", "-zoom", "-close"].map((part) =>
    document.getElementById(`viewer${part}`),
  );

  const nameOf = (view) => {
    const name = view.querySelector("img")?.alt || "Picture";
    const when = view.closest(".card")?.querySelector(".when");
    return when ? `${name} · ${when.textContent}` : name;
  };

  /** Zoom around a point of the picture, given in shares of its width and height. */
  const zoom = (zoomed, across = 0.5, down = 0.5) => {
    stage.classList.toggle("zoomed", zoomed);
    zoomButton.textContent = zoomed ? "Zoom out" : "Zoom in";
    stage.scrollTo(across * stage.scrollWidth - stage.clientWidth / 2, down * stage.scrollHeight - stage.clientHeight / 2);
    if (zoomed) stage.focus(); // The arrow keys then move it.
  };

  const shareOf = (x, y) => {
    const whole = stage.firstChild.getBoundingClientRect();
    return [(x - whole.left) / whole.width, (y - whole.top) / whole.height];
  };

  const toggleZoom = () => {
    const box = (stage.querySelector(".box") ?? stage.firstChild).getBoundingClientRect();
    zoom(!stage.matches(".zoomed"), ...shareOf(box.left + box.width / 2, box.top + box.height / 2));
  };

  const show = (content, view) => {
    const { width, height } = view.getBoundingClientRect();
    stage.style.setProperty("--shape", width / height);
    stage.replaceChildren(content);
    title.textContent = nameOf(view);
    zoomButton.hidden = !content.matches(".view");
    viewer.showModal();
    zoom(false);
  };

  const enlarge = (view) => {
    const copy = view.cloneNode(true);
    for (const name of ["role", "tabindex", "aria-label"]) copy.removeAttribute(name);
    // A page may style its pictures by where they stand.
    const parts = copy.querySelectorAll("*");
    view.querySelectorAll("*").forEach((part, index) => {
      const { filter, imageRendering, strokeOpacity } = getComputedStyle(part);
      Object.assign(parts[index].style, { filter, imageRendering, strokeOpacity });
    });
    copy.onclick = (click) => zoom(!stage.matches(".zoomed"), ...shareOf(click.clientX, click.clientY));
    show(copy, view);
    // On a phone it was as wide as the screen already.
    if (view.clientWidth > 0.8 * innerWidth) toggleZoom();
  };

  for (const view of document.querySelectorAll("main .view")) {
    view.tabIndex = 0;
    view.setAttribute("role", "button");
    view.setAttribute("aria-label", `Enlarge: ${nameOf(view)}`);
    view.onclick = () => enlarge(view);
    view.onkeydown = (press) => {
      if (press.key !== "Enter" && press.key !== " ") return;
      press.preventDefault();
      enlarge(view);
    };
  }

  for (const button of document.querySelectorAll("[data-video]")) {
    button.onclick = () => {
      const video = document.createElement("video");
      Object.assign(video, { controls: true, autoplay: true, loop: true, muted: true, playsInline: true });
      video.src = button.dataset.video;
      show(video, button.closest(".card").querySelector(".view"));
    };
  }

  zoomButton.onclick = toggleZoom;
  closeButton.onclick = () => viewer.close();
  stage.onclick = (click) => click.target === stage && viewer.close();
  viewer.onclose = () => viewer.open || stage.replaceChildren();
}
