// CSV that a spreadsheet opens as text, and that can be read again after it has saved it.
"use strict";

const Csv = (() => {
  // As in text.py. A text that starts with the guard itself gets another, so that it comes back.
  const FORMULA = /^'* *[=+\-@\t\r\n]/;

  function quoted(cell) {
    if (typeof cell === "number") return String(cell);
    return `"${FORMULA.test(cell) ? "'" : ""}${cell.replaceAll('"', '""')}"`;
  }

  function save(name, columns, records) {
    const lines = [columns, ...records.map((record) => columns.map((column) => record[column]))];
    const text = lines.map((cells) => `${cells.map(quoted).join(",")}\r\n`).join("");
    // The mark at the start makes Excel read UTF-8.
    const url = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
    make("a", { href: url, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
  }

  // Records by the names in the first line. Where a comma is the decimal mark, Excel writes ";".
  function parse(text) {
    const gap = text.match(/[,;\t]/)?.[0] ?? ",";
    const pattern = `(?:"([^"]*(?:""[^"]*)*)"|((?!")[^${gap}\r\n]*))(${gap}|\r\n|\r|\n|$)`;
    const cell = new RegExp(pattern, "y");
    const lines = [[]];
    while (cell.lastIndex < text.length) {
      const match = cell.exec(text);
      if (!match) throw new Error(`its row ${lines.length} has a stray quotation mark`);
      const value = match[1]?.replaceAll('""', '"') ?? match[2];
      lines.at(-1).push(value[0] === "'" && FORMULA.test(value) ? value.slice(1) : value);
      if (match[3] !== gap) lines.push([]);
    }
    const columns = lines.shift().map((name) => name.trim().toLowerCase());
    const records = lines
      .filter((cells) => cells.some(Boolean))
      .map((cells) => Object.fromEntries(columns.map((name, n) => [name, cells[n] ?? ""])));
    return { columns, records };
  }

  return { save, parse };
})();
