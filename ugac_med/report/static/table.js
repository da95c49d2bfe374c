// Sorts and filters the tables of exams and of scans. The least trusted scans arrive first.
"use strict";

const Table = (() => {
  const FILTERS = { search: byId("search"), decided: byId("decided"), reason: byId("reason") };
  const SHOWS = {
    done: (row) => ["done", "review"].includes(row.cells.status),
    missing: () => false,
    warned: (row) => row.cells.status === "done" && row.cells.reasons,
  };
  const SORTS = {
    status: (row) => row.rank,
    name: (row) => `${row.cells.input} ${row.cells.series}`,
    error: (row) => row.cells.expected_error,
    sigma: (row) => row.cells.mean_sigma,
    decision: (row) => Decisions.choices.indexOf(row.decided.decision) + 1 || "",
    reasons: (row) => row.cells.reasons,
  };
  const HIGHEST_FIRST = ["error", "sigma"];
  const body = document.querySelector("#scans tbody");
  const collator = new Intl.Collator("en", { numeric: true });
  const rows = [...body.rows].map((element, rank) => ({
    ...DATA.rows[rank],
    key: DATA.rows[rank].cells.id.split("-")[0],
    decided: Decisions.of(""),
    examCell: null,
    element,
    rank,
  }));
  const byKey = new Map(rows.filter((row) => row.key).map((row) => [row.key, row]));
  const exams = all("#exams tbody tr").map((element) => ({
    element,
    rows: all("[data-key]", element).map((cell) =>
      Object.assign(byKey.get(cell.dataset.key), { examCell: cell }),
    ),
  }));
  const showsExams = () => exams.length > 0 && Address.get("table") !== "scans";
  let order = rows;
  let arranged = null;

  function searchedText({ cells, decided, element }) {
    const status = element.querySelector(".status").textContent;
    const { input, series, person, target, reasons, unchecked, codes } = cells;
    const words = [
      input,
      series,
      person,
      target,
      status,
      reasons,
      unchecked,
      codes,
      decided.decision,
      decided.note,
    ];
    return words.join(" ").toLowerCase();
  }

  function filter() {
    const [show, decided] = [Address.get("show"), Address.get("decided")];
    const words = Address.get("search").toLowerCase().split(/\s+/).filter(Boolean);
    const withReason = new Set(new Map(Object.entries(DATA.reasons)).get(Address.get("reason")));
    const hasStatus = Object.hasOwn(SHOWS, show) ? SHOWS[show] : (row) => row.cells.status === show;
    for (const row of rows) {
      const text = words.length ? searchedText(row) : "";
      row.element.hidden = !(
        (!show || hasStatus(row)) &&
        (!decided || (row.key && (row.decided.decision || "undecided") === decided)) &&
        (!Address.get("reason") || withReason.has(row.rank)) &&
        words.every((word) => text.includes(word))
      );
    }
    // An exam is shown with any of its scans, or for what it says itself.
    for (const { element, rows: own } of exams) {
      const text = element.textContent.toLowerCase();
      const fits = !show || (show === "missing" && element.querySelector(".missing"));
      const byItself =
        fits && !decided && !Address.get("reason") && words.every((word) => text.includes(word));
      element.hidden = !byItself && own.every((row) => row.element.hidden);
    }
    for (const each of all("[data-of]"))
      each.hidden = (each.dataset.of === "exams") !== showsExams();
    for (const button of all("[data-table]")) press(button, !button.dataset.table === showsExams());
    for (const button of all("[data-show]")) press(button, button.dataset.show === show);
    for (const [name, field] of Object.entries(FILTERS)) {
      if (field.value !== Address.get(name)) field.value = Address.get(name);
    }
    const listed = showsExams() ? exams : rows;
    const count = listed.filter(isShown).length;
    byId("shown").textContent = count < listed.length ? `${count} of ${listed.length}` : "";
    byId("none").hidden = count > 0;
  }

  // The address has the column, after a "-" if it descends.
  function sorting() {
    const [, minus, column] = Address.get("sort").match(/^(-?)(.*)$/s);
    return Object.hasOwn(SORTS, column) ? [column, Boolean(minus)] : ["status", false];
  }

  function sort() {
    const [column, descending] = sorting();
    for (const { dataset, parentElement: heading } of all("[data-sort]")) {
      if (dataset.sort !== column) heading.removeAttribute("aria-sort");
      else heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
    }
    const compare = (a, b) => (typeof a === "string" ? collator.compare(a, b) : a - b);
    const sorted = [...rows].sort((first, second) => {
      const [a, b] = [first, second].map(SORTS[column]);
      // Empty cells go last, whichever way the rest runs.
      if (a === "" || b === "") return (a === "") - (b === "");
      return descending ? compare(b, a) : compare(a, b);
    });
    if (sorted.some((row, n) => row !== order[n])) {
      body.replaceChildren(...sorted.map((row) => row.element));
    }
    order = sorted;
  }

  // Not while one scan follows another: deciding on it must not reorder those that are left.
  function arrange() {
    const inViewer = byKey.has(Address.get("scan"));
    const wanted = JSON.stringify(
      ["table", "show", "sort", ...Object.keys(FILTERS)].map(Address.get),
    );
    if (inViewer && wanted === arranged) return;
    arranged = wanted;
    sort();
    filter();
  }

  function showDecisions() {
    for (const row of byKey.values()) {
      if (row.decided === Decisions.of(row.cells.id)) continue;
      const { decision, note } = (row.decided = Decisions.of(row.cells.id));
      const kept = Decisions.inFolder(row.cells.id);
      const overruled =
        kept.decision && kept.decision !== decision && `In the folder: ${kept.decision}`;
      for (const cell of [row.element, row.examCell].filter(Boolean)) {
        const badge =
          decision && make("span", { className: `badge ${decision}`, textContent: decision });
        const lines = [note, overruled].map((text) => text && make("small", { textContent: text }));
        cell.querySelector(".decision").replaceChildren(...[badge, ...lines].filter(Boolean));
      }
    }
    const count = rows.filter((row) => row.decided.decision).length;
    byId("progress").textContent = `${count} of ${byKey.size} decided`;
  }

  const isShown = ({ element }) => !element.hidden;
  // In the order of the table that is open.
  const shown = (also) =>
    showsExams()
      ? exams.flatMap((exam) => exam.rows.filter((row) => row === also || isShown(exam)))
      : order.filter((row) => row === also || isShown(row));

  for (const button of all("[data-table]")) {
    button.addEventListener("click", () => Address.set({ table: button.dataset.table, show: "" }));
  }
  for (const button of all("[data-reason]")) {
    button.addEventListener("click", () =>
      Address.set({ reason: button.dataset.reason, table: exams.length ? "scans" : "" }),
    );
  }
  for (const button of all("[data-show]")) {
    const { show } = button.dataset;
    button.addEventListener("click", () => {
      Address.set({ show: Address.get("show") === show ? "" : show });
    });
  }
  for (const button of all("[data-sort]")) {
    button.addEventListener("click", () => {
      const [[column, descending], wanted] = [sorting(), button.dataset.sort];
      const down = column === wanted ? !descending : HIGHEST_FIRST.includes(wanted);
      Address.set({ sort: `${down ? "-" : ""}${wanted}` });
    });
  }
  for (const [name, field] of Object.entries(FILTERS)) {
    const type = field.matches("select") ? "change" : "input";
    field.addEventListener(type, () => Address.set({ [name]: field.value }));
  }
  // A link learns the table's filter and order once it is reached, for a new tab or a copy.
  for (const type of ["pointerover", "focusin", "click"]) {
    byId("batch").addEventListener(type, (event) => {
      const link = event.target.closest("a[data-scan]");
      if (!link) return;
      const changes = { scan: link.dataset.scan };
      link.href = Address.link(changes);
      if (type === "click") Address.follow(event, changes);
    });
  }
  byId("table-csv").addEventListener("click", (event) => {
    event.preventDefault();
    const records = shown().map((row) => ({ ...row.cells, ...row.decided }));
    Csv.save("scans.csv", [...DATA.columns, "decision", "note"], records);
  });
  if (byId("sigma-bar")) {
    const { low, high, colours } = Object.values(DATA.scales)[0].uncertainty;
    const ends = all("span", byId("sigma-bar"));
    paintBar(byId("sigma-bar").querySelector("canvas"), colours);
    [ends[0].textContent, ends[1].textContent] = [low, `≥ ${high}`];
  }
  Address.onChange(arrange);
  Decisions.onChange(() => {
    showDecisions();
    arrange();
  });
  showDecisions();

  return {
    find: (key) => byKey.get(key),
    // The scans that Next and Previous go through, from this one.
    around: (row) => shown(row).filter(({ key }) => key),
    linkTo: (row) =>
      (showsExams() ? row.examCell : row.element.querySelector(".name"))?.querySelector("a"),
  };
})();
