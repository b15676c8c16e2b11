for (const heading of document.querySelectorAll("table.sortable th")) {
  heading.addEventListener("click", () => {
    const table = heading.closest("table");
    const isText = heading.classList.contains("text");
    const before = heading.getAttribute("aria-sort");
    const ascending = before ? before === "descending" : isText;
    for (const other of table.querySelectorAll("th")) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    const key = (row) => (isText ? row.cells[heading.cellIndex].textContent : row.cells[heading.cellIndex].dataset.value);
    const compare = (a, b) => (isText ? a.localeCompare(b) : a - b) * (ascending ? 1 : -1);
    // Rows without a figure come last either way.
    const rows = [...table.tBodies[0].rows].sort((a, b) => !key(a) - !key(b) || compare(key(a), key(b)));
    table.tBodies[0].append(...rows);
  });
}
