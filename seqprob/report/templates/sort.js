function sortValue(cell) {
  const number = cell.dataset.number;
  return number === undefined ? cell.textContent : Number(number.replace("inf", "Infinity"));
}

function sortBy(heading) {
  const table = heading.closest("table");
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const rows = [...table.tBodies[0].rows].sort((first, second) => {
    const [a, b] = [first, second].map((row) => sortValue(row.cells[heading.cellIndex]));
    if (typeof a === "string") return sign * a.localeCompare(b);
    // Empty cells go last in either direction.
    return Number.isNaN(a) - Number.isNaN(b) || sign * ((a > b) - (a < b));
  });
  table.tBodies[0].append(...rows);
  for (const other of table.querySelectorAll("th")) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
}

for (const heading of document.querySelectorAll("th")) {
  heading.tabIndex = 0;
  heading.addEventListener("click", () => sortBy(heading));
  heading.addEventListener("keydown", (event) => event.key === "Enter" && sortBy(heading));
}
