// Sorts and filters the table of scans. The page arrives with the least trusted first.
"use strict";

(() => {
  const body = document.querySelector("#scans tbody");
  const search = document.getElementById("search");
  const filters = [...document.querySelectorAll("[data-show]")];
  const collator = new Intl.Collator("en", { numeric: true });
  const textOf = (element, cell) => element.querySelector(cell).textContent.trim();
  const rows = [...body.rows].map((element, rank) => ({
    element,
    rank,
    name: textOf(element, ".name"),
    reasons: textOf(element, ".reasons"),
    sigma: element.dataset.sigma && Number(element.dataset.sigma),
  }));
  let verdicts = "";

  function filter() {
    const words = search.value.toLowerCase().split(/\s+/);
    let shown = 0;
    for (const { element, name, reasons } of rows) {
      const text = `${name} ${reasons}`.toLowerCase();
      const wanted = !verdicts || verdicts.includes(element.dataset.verdict);
      element.hidden = !(wanted && words.every((word) => text.includes(word)));
      shown += !element.hidden;
    }
    const count = shown < rows.length ? `${shown} of ${rows.length}` : "";
    document.getElementById("shown").textContent = count;
    document.getElementById("none").hidden = shown > 0;
  }

  function sort(heading, key) {
    const order = heading.getAttribute("aria-sort");
    const descending = order ? order === "ascending" : key === "sigma";
    document.querySelector("[aria-sort]").removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
    const compare = (a, b) => (typeof a === "string" ? collator.compare(a, b) : a - b);
    rows.sort((first, second) => {
      const [a, b] = [first[key], second[key]];
      // Empty cells go last, whichever way the rest runs.
      if (a === "" || b === "") return (a === "") - (b === "") || first.rank - second.rank;
      return (descending ? compare(b, a) : compare(a, b)) || first.rank - second.rank;
    });
    body.replaceChildren(...rows.map((row) => row.element));
  }

  for (const button of filters) {
    button.addEventListener("click", () => {
      verdicts = verdicts === button.dataset.show ? "" : button.dataset.show;
      for (const each of filters) each.setAttribute("aria-pressed", each.dataset.show === verdicts);
      filter();
    });
  }
  for (const button of document.querySelectorAll("[data-sort]")) {
    button.addEventListener("click", () => sort(button.parentElement, button.dataset.sort));
  }
  search.addEventListener("input", filter);
  filter(); // a browser may restore the text of the search
})();
