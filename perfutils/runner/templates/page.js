const make = (tag, fields) => Object.assign(document.createElement(tag), fields);

document.querySelectorAll("main h2").forEach((heading, i) => {
  heading.id ||= "section-" + i;
  document.querySelector("nav").append(make("a", { href: "#" + heading.id, textContent: heading.textContent }));
});

for (const table of document.querySelectorAll("table.data, table.dataframe")) {
  const body = table.tBodies[0], rows = [...body.rows], heads = [...(table.tHead?.rows[0].cells ?? [])];
  if (rows.length < 2 || body.querySelector("[rowspan]")) continue;
  const filter = make("input", { type: "search", placeholder: "Filter rows", ariaLabel: "Filter rows" });
  filter.oninput = () => {
    const words = filter.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const text = [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
  };
  table.closest(".scroll").before(filter);
  heads.forEach((head, column) => {
    const key = (row) => row.cells[column].dataset.v ?? row.cells[column].textContent;
    head.tabIndex = 0;
    head.onkeydown = (event) => event.key == "Enter" && head.click();
    head.onclick = () => {
      const sign = head.ariaSort == "ascending" ? -1 : 1;
      heads.forEach((other) => (other.ariaSort = null));
      head.ariaSort = sign > 0 ? "ascending" : "descending";
      const order = (a, b) => !a - !b || sign * (a - b || a.localeCompare(b, "en", { numeric: true }));
      body.append(...rows.sort((a, b) => order(key(a), key(b))));
    };
  });
}

const reveal = () => document.getElementById(location.hash.slice(1))?.closest("details")?.setAttribute("open", "");
addEventListener("hashchange", reveal);
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((fold) => (fold.open = true)));
reveal();
