// Sorting and filtering. Rows beyond the first few come as data, and are drawn when they are wanted.
const MORE_ROWS = 200;

for (const table of document.querySelectorAll("table.data, table.dataframe")) {
  const body = table.tBodies[0], heads = [...(table.tHead?.rows[0].cells ?? [])], box = table.closest(".scroll");
  const extra = dataIn(table.closest(".perfutils")?.nextElementSibling?.closest(".rows")) ?? { rows: [], total: 0 };
  if (body.rows.length + extra.rows.length < 2 || body.querySelector("[rowspan]")) continue;
  const rows = [...body.rows].map((element) => ({
    element,
    texts: [...element.cells].map((cell) => cell.textContent),
    values: [...element.cells].map((cell) => cell.dataset.v),
  }));
  const first = rows.length;
  for (const texts of extra.rows) rows.push({ texts });
  const numeric = heads.map((head) => head.classList.contains("n"));
  const unseen = Math.max(0, extra.total - rows.length);

  const cell = (text, column) => {
    const tone = extra.tones[heads[column].title]?.[text.toLowerCase()];
    const className = numeric[column] ? "n" : text.length > 44 ? "wrap" : "";
    return make("td", { className }, tone ? make("span", { className: "tag " + tone }, text) : text);
  };
  const filter = make("input", { type: "search", placeholder: "Filter rows", ariaLabel: "Filter rows" });
  const status = make("span", { role: "status" }), more = make("button", {}, "Show more");
  let limit = first;
  const show = () => {
    const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = rows.filter((row) => words.every((word) => (row.all ??= row.texts.join(" ").toLowerCase()).includes(word)));
    const shown = found.slice(0, words.length ? Math.max(limit, MORE_ROWS) : limit);
    body.replaceChildren(...shown.map((row) => (row.element ??= make("tr", {}, ...row.texts.map(cell)))));
    more.hidden = shown.length == found.length;
    status.textContent = [
      words.length && (found.length ? `${whole(found.length)} of ${whole(rows.length)} rows match.` : "No row matches."),
      !more.hidden && `${whole(shown.length)} of ${whole(found.length)} are shown.`,
      unseen && `${whole(unseen)} more rows do not fit on the page, and are not searched or sorted.`,
    ].filter(Boolean).join(" ") + " ";
  };
  filter.oninput = show;
  more.onclick = () => ((limit = body.rows.length + MORE_ROWS), show());
  box.before(filter);
  box.after(make("p", { className: "caption count" }, status, more));
  if (extra.rows.length && !unseen) box.parentElement.querySelector(".first")?.classList.add("printed");
  show();

  const order = new Intl.Collator("en", { numeric: true }).compare;
  heads.forEach((head, column) => {
    const key = (row) => row.values?.[column] ?? (numeric[column] ? row.texts[column].replaceAll(",", "") : row.texts[column]);
    head.tabIndex = 0;
    head.onkeydown = (event) => event.key == "Enter" && head.click();
    head.onclick = () => {
      const sign = head.ariaSort == "ascending" ? -1 : 1;
      heads.forEach((other) => (other.ariaSort = null));
      head.ariaSort = sign > 0 ? "ascending" : "descending";
      for (const row of rows) row.key = key(row).replace("∞", "Infinity");
      rows.sort(({ key: a }, { key: b }) => !a - !b || sign * (a - b || order(a, b)));
      show();
    };
  });
}
