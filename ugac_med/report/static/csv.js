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

  // The cells of each row, of a text whose lines end in \n. `first` is the first row's number.
  function parse(text, gap, first) {
    const pattern = ` *(?:"([^"]*(?:""[^"]*)*)"|((?![ "])[^${gap}\n]*))([${gap}]|\n|$)`;
    const cell = new RegExp(pattern, "y");
    const lines = [[]];
    while (cell.lastIndex < text.length) {
      const match = cell.exec(text);
      if (!match) throw new Error(`its row ${first + lines.length - 1} has a stray quotation mark`);
      const value = match[1]?.replaceAll('""', '"') ?? match[2];
      lines.at(-1).push((value[0] === "'" && FORMULA.test(value) ? value.slice(1) : value).trim());
      if (match[3] !== gap) lines.push([]);
    }
    return lines;
  }

  return { save, parse };
})();
