// Draws each plot once it nears the screen, in the reader's colour scheme, and saves it for paper.
const themes = JSON.parse(document.getElementById("themes").textContent);
const dark = matchMedia("(prefers-color-scheme: dark)");
const views = new Map();
const specOf = (figure) => JSON.parse(figure.querySelector("script").textContent);

async function draw(figure) {
  const scheme = dark.matches ? "dark" : "light";
  const spec = { ...specOf(figure), width: "container", autosize: { type: "fit-x", contains: "padding" } };
  const options = { config: themes[scheme], renderer: "svg", actions: false, tooltip: { theme: scheme } };
  views.get(figure)?.finalize();
  views.set(figure, await vegaEmbed(figure.querySelector(".plot"), spec, options));
}

async function save(figure, kind) {
  const spec = { ...specOf(figure), width: 380, background: "white" };
  const { view, finalize } = await vegaEmbed(document.createElement("div"), spec, { config: themes.light });
  const link = document.createElement("a");
  link.href = await view.toImageURL(kind, kind === "png" ? 4 : 1);
  link.download = `${figure.querySelector("h4").textContent.replace(/[^\p{L}\p{N}]+/gu, "_")}.${kind}`;
  link.click();
  finalize();
}

const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      watcher.unobserve(target);
      draw(target);
    }
  },
  { rootMargin: "600px" },
);
for (const figure of document.querySelectorAll("figure")) {
  watcher.observe(figure);
  for (const button of figure.querySelectorAll("[data-save]")) {
    button.addEventListener("click", () => save(figure, button.dataset.save));
  }
}
dark.addEventListener("change", () => [...views.keys()].forEach(draw));
