// Gives each cell its column's heading, which manual.css shows where it stacks a row.
for (const table of document.querySelectorAll("main table")) {
  const headings = [...table.querySelectorAll("th")].map((heading) => heading.textContent);
  for (const cell of table.querySelectorAll("td")) {
    cell.dataset.heading = headings[cell.cellIndex];
  }
}
