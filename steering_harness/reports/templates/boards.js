// Sorts and filters the boards. A blank stays last in either direction.
function sortBy(heading) {
  const table = heading.closest("table");
  const bestFirst = heading.dataset.better === "higher" ? "descending" : "ascending";
  const order = { ascending: "descending", descending: "ascending" }[heading.ariaSort] ?? bestFirst;
  const sign = order === "ascending" ? 1 : -1;
  const cellOf = (row) => row.cells[heading.cellIndex].dataset;
  const isBlank = (cell) => cell.value === undefined && cell.text === undefined;
  const rows = [...table.tBodies[0].rows].sort((first, second) => {
    const [a, b] = [cellOf(first), cellOf(second)];
    if (isBlank(a) || isBlank(b)) return isBlank(a) - isBlank(b);
    return sign * (a.text === undefined ? a.value - b.value : a.text.localeCompare(b.text, "en", { numeric: true }));
  });
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = order;
  table.tBodies[0].append(...rows);
}

for (const section of document.querySelectorAll(".boards")) {
  for (const button of section.querySelectorAll(".board thead button")) {
    button.addEventListener("click", () => sortBy(button.parentElement));
  }
  const form = section.querySelector("form");
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", () => {
    const words = form.elements.text.value.toLowerCase().split(/\s+/);
    for (const row of section.querySelectorAll(".board > tbody > tr")) {
      const isWanted = !form.elements.rows.value || !("unranked" in row.dataset);
      row.hidden = !isWanted || !words.every((word) => row.dataset.name.toLowerCase().includes(word));
    }
  });
}
