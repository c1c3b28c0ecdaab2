document.documentElement.classList.add("scripted");

// "3/4" sorts as a share, "12.5 ± 0.3" by its mean, and "-" last.
function keyOf(cell) {
  if (!cell.classList.contains("number")) return cell.textContent;
  const [part, whole = 1] = cell.textContent.split("/").map(parseFloat);
  return part / whole;
}

function sortBy(header) {
  const table = header.closest("table");
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const keyed = [...table.tBodies].map((body) => [keyOf(body.rows[0].cells[header.cellIndex]), body]);
  keyed.sort(([a], [b]) =>
    typeof a === "string" ? sign * a.localeCompare(b, "en", { numeric: true }) : isNaN(a) - isNaN(b) || sign * (a - b));
  table.append(...keyed.map(([, body]) => body));
}

function toggle(body, open) {
  body.querySelector(".open").setAttribute("aria-expanded", body.classList.toggle("opened", open));
}

document.addEventListener("click", ({ target }) => {
  const header = target.closest(".cases > thead th");
  const row = target.closest(".cases > tbody > tr:first-child");
  if (header) sortBy(header);
  if (row) toggle(row.parentNode);
});

function openLinked() {
  const body = document.getElementById(location.hash.slice(1));
  if (body) toggle(body, true);
}
addEventListener("hashchange", openLinked);
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((part) => (part.open = true)));
openLinked();
