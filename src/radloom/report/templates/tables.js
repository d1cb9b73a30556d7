const MIN_FILTER_ROW_COUNT = 11;

// Sorts numbers numerically and other text alphabetically, with missing values last.
function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.ariaSort === "descending" ? 1 : -1;
  const keyed = [...body.rows].map((row) => {
    const text = row.cells[heading.cellIndex].textContent.trim();
    const number = parseFloat(text.replace("−", "-").replace(/< |,/g, ""));
    return { row, text, number, isMissing: text === "–" || text === "" };
  });
  const order = (a, b) => a.number - b.number || a.text.localeCompare(b.text, "en", { numeric: true });
  keyed.sort((a, b) => a.isMissing - b.isMissing || sign * order(a, b));
  body.append(...keyed.map(({ row }) => row));
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
}

function addFilter(table) {
  const rows = [...table.tBodies[0].rows];
  const texts = rows.map((row) => [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase());
  const box = Object.assign(document.createElement("p"), { className: "filter" });
  const input = Object.assign(document.createElement("input"), { type: "search", placeholder: "Filter the rows" });
  const count = document.createElement("output");
  input.ariaLabel = input.placeholder;
  const filter = () => {
    const words = input.value.toLowerCase().split(/\s+/);
    rows.forEach((row, index) => (row.hidden = !words.every((word) => texts[index].includes(word))));
    count.value = `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows. Click a heading to sort.`;
  };
  input.addEventListener("input", filter);
  filter();
  box.append(input, count);
  table.parentNode.before(box);
}

for (const table of document.querySelectorAll("table.sortable")) {
  for (const heading of table.tHead.rows[0].cells) {
    heading.tabIndex = 0;
    heading.addEventListener("click", () => sortBy(heading));
    heading.addEventListener("keydown", (event) => event.key === "Enter" && sortBy(heading));
  }
  if (table.tBodies[0].rows.length >= MIN_FILTER_ROW_COUNT) addFilter(table);
}

// Paper cannot be clicked open.
let opened = [];
addEventListener("beforeprint", () => {
  opened = [...document.querySelectorAll("details:not([open], .screen)")];
  for (const details of opened) details.open = true;
});
addEventListener("afterprint", () => opened.forEach((details) => (details.open = false)));
