// Saves and loads the decisions as CSV. The rules of reading are those of decisions.py.
"use strict";

(() => {
  const { scans, of, own, same, put } = Decisions;
  const SAVED = ["input", "series", "person", "target", "status", "decision", "note", "id"];
  const CHOICES = new Map([
    ["accept", "accepted"],
    ["doubt", "doubted"],
    ["reject", "rejected"],
    ["undecided", "undecided"],
  ]);
  const HEADER = /^(?:.*([,;\t|]))?[^\S\t\n]*"? *decisions? *"?[^\S\t\n]*(?:$|([,;\t|]))/im;
  const NAMES = new Map([
    ["decisions", "decision"],
    ...["notes", "comment", "comments"].map((name) => [name, "note"]),
  ]);
  const NAMED = 3;
  const loads = []; // for Undo: what each found, and what it left

  const plain = (name) => name.normalize().trim().replace(/^0+/, "");
  const titleOf = ({ input, target }) => (target ? `${input} (${target})` : input);
  const some = (names) => names.slice(0, NAMED).join(", ") + (names.length > NAMED ? ", …" : "");

  function refuse(cause) {
    throw new Error(cause);
  }

  // Each record knows its row in a spreadsheet. A title above them is skipped.
  function read(text) {
    const header = HEADER.exec(text) ?? refuse('it needs a column "decision"');
    const first = text.slice(0, header.index).split("\n").length;
    const [names, ...lines] = Csv.parse(
      text.slice(header.index),
      header[1] ?? header[2] ?? ",",
      first,
    );
    const columns = names.map((name) => NAMES.get(name.toLowerCase()) ?? name.toLowerCase());
    for (const name of ["id", "input", "decision", "note"]) {
      if (columns.indexOf(name) !== columns.lastIndexOf(name))
        refuse(`it has two columns for "${name}"`);
    }
    if (!columns.includes("id") && !columns.includes("input"))
      refuse('it needs a column "id" or "input"');
    const records = lines.map((cells, n) => {
      const row = `row ${first + n + 1}`;
      if (cells.some((cell, m) => cell && !columns[m]))
        refuse(`its ${row} has a cell under no heading`);
      const named = SAVED.map((name) => [name, cells[columns.indexOf(name)] ?? ""]);
      return { ...Object.fromEntries(named), row };
    });
    return { columns, records };
  }

  // By its id, or in a file made by hand by its name.
  function scanOf({ id, input, series, target, row }) {
    const isNamed = (scan) =>
      plain(scan.input) === plain(input) &&
      ["", scan.series].includes(series) &&
      ["", scan.target].includes(target.toLowerCase());
    const [scan, other] = scans.filter(id ? (each) => each.id === id.toLowerCase() : isNamed);
    if (other) refuse(`its ${row} fits several scans. Give its "id" or "target"`);
    if (scan && plain(input) && plain(input) !== plain(scan.input)) {
      refuse(`its ${row} names ${input}, but has the id of ${scan.input}`);
    }
    return scan;
  }

  function byScan(records) {
    const [said, strangers] = [new Map(), []];
    for (const record of records.filter(({ decision, note }) => decision || note)) {
      const word = record.decision.toLowerCase();
      const [decision, known] = [CHOICES.get(word) ?? word, [...CHOICES.values()]];
      if (decision && !known.includes(decision)) {
        refuse(`in its ${record.row}, "${record.decision}" is none of ${known.join(", ")}`);
      }
      const scan = scanOf(record);
      if (!scan) {
        strangers.push(record.input || record.id || record.row);
        continue;
      }
      const earlier = said.get(scan) ?? {};
      if (earlier.decision && decision && earlier.decision !== decision) {
        refuse(`its ${record.row} has a second decision on ${titleOf(scan)}`);
      }
      const notes = new Set([earlier.note, record.note].filter(Boolean));
      said.set(scan, { decision: decision || earlier.decision, note: [...notes].join("\n") });
    }
    return { said, strangers };
  }

  async function load(file) {
    const text = await file
      .arrayBuffer()
      .then((bytes) => new TextDecoder("utf-8", { fatal: true }).decode(bytes))
      .catch(() => refuse('it cannot be read as UTF-8. Save it as "CSV UTF-8"'));
    const { columns, records } = read(text.replace(/\r\n?/g, "\n"));
    const { said, strangers } = byScan(records);
    const [changes, replaced, hasNotes] = [[], [], columns.includes("note")];
    for (const [scan, { decision, note }] of said) {
      const [old, before] = [of(scan.id), own(scan.id)];
      const after = {
        decision: decision === "undecided" ? "" : decision || old.decision,
        note: hasNotes ? note : old.note,
        saved: Boolean(!before || before.saved || (decision && hasNotes)),
      };
      if (!same(old, after)) changes.push({ id: scan.id, before, after });
      const lost = ["decision", "note"].filter((name) => old[name] && old[name] !== after[name]);
      if (lost.length) replaced.push(`the ${lost.join(" and ")} on ${titleOf(scan)}`);
    }
    if (changes.length) loads.push({ name: file.name, changes });
    const isKept = put(changes.map(({ id, after }) => [id, after]));
    const unmentioned = scans.filter((scan) => of(scan.id).decision && !said.has(scan));
    const ignored = columns.filter((name) => name && ![...SAVED, ...DATA.columns].includes(name));
    const what = `${plural(said.size, "decision")} from ${file.name}`;
    return [
      isKept
        ? `Loaded ${what}.`
        : `This browser refused to keep the ${what}: they go when the page closes.`,
      !changes.length && "Nothing changed.",
      replaced.length &&
        `That replaced or cleared ${replaced.length} made here: ${some(replaced)}.`,
      unmentioned.length &&
        `Kept ${unmentioned.length} on which it is silent: ${some(unmentioned.map(titleOf))}.`,
      strangers.length &&
        `Left out ${strangers.length} that are not here, or of another translation: ${some(strangers)}.`,
      ignored.length && `Ignored the columns ${ignored.join(", ")}.`,
    ];
  }

  // What the reader has changed since the load stays.
  function undo() {
    const { name, changes } = loads.pop();
    const still = changes.filter(({ id, after }) => same(of(id), after));
    const later = changes.length - still.length;
    put(still.map(({ id, before }) => [id, before]));
    return [
      `Took back ${plural(still.length, "change")} from ${name}.`,
      later && `Kept ${later} that you have changed since.`,
    ];
  }

  function tell(sentences) {
    byId("loaded").hidden = false;
    byId("loaded").firstChild.textContent = sentences.filter(Boolean).join(" ");
    byId("undo").hidden = !loads.length;
    byId("undo").textContent = `Undo loading ${loads.at(-1)?.name}`;
  }

  // A decision that was taken back is "undecided". An empty cell leaves a colleague's alone.
  function save() {
    const records = scans.map((scan) => {
      const { decision, note } = of(scan.id);
      return {
        ...scan,
        note,
        decision: decision || (Decisions.isUntouched(scan.id) ? "" : "undecided"),
      };
    });
    Csv.save("decisions.csv", SAVED, records);
    put(Decisions.unsaved().map(({ id }) => [id, { ...of(id), saved: true }]));
  }

  function showUnsaved() {
    const { length } = Decisions.unsaved();
    for (const button of all(".save")) {
      button.textContent = `Save decisions${length ? ` (${length} unsaved)` : ""}`;
    }
  }

  for (const button of all(".save")) button.addEventListener("click", save);
  byId("load").addEventListener("click", () => byId("decisions-file").click());
  byId("decisions-file").addEventListener("change", async ({ target }) => {
    const [file] = target.files;
    if (!file) return;
    tell(
      await load(file).catch((error) => [
        `Nothing was loaded from ${file.name}: ${error.message}.`,
      ]),
    );
    target.value = ""; // else the same file could not be chosen again
  });
  byId("undo").addEventListener("click", () => tell(undo()));
  Decisions.onChange(showUnsaved);
  showUnsaved();
})();
