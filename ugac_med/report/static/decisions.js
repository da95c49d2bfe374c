// What the reader has decided about each scan: kept in the browser, and saved and loaded as CSV.
"use strict";

const Decisions = (() => {
  const CHOICES = { rejected: "reject", doubted: "doubt", accepted: "accept" };
  const COLUMNS = ["input", "series", "decision", "note", "id"];
  const PREFIX = "ugac-med decision ";
  const NONE = { decision: "", note: "" };
  const scans = DATA.rows.map((row) => row.cells).filter((cells) => cells.id);
  const known = new Map();
  const listeners = [];
  let beforeLoading = new Map();

  const of = (id) => known.get(id) ?? NONE;
  const isBlank = ({ decision, note }) => !decision && !note;

  // One entry for each scan, so that two tabs never overwrite each other's work.
  function recall() {
    try {
      const names = new Set(Object.keys(localStorage));
      for (const { id } of scans) {
        if (names.has(PREFIX + id)) known.set(id, JSON.parse(localStorage.getItem(PREFIX + id)));
        else known.delete(id);
      }
    } catch {
      byId("unsaved").hidden = false;
    }
  }

  function put(changes) {
    for (const [id, entry] of changes) {
      known.set(id, entry);
      try {
        if (isBlank(entry)) localStorage.removeItem(PREFIX + id);
        else localStorage.setItem(PREFIX + id, JSON.stringify(entry));
      } catch {
        byId("unsaved").hidden = false;
      }
    }
    for (const listener of listeners) listener();
  }

  function choiceIn(text) {
    const word = text.trim().toLowerCase();
    return word && Object.keys(CHOICES).find((choice) => [choice, CHOICES[choice]].includes(word));
  }

  // By its id, or in a file made by hand by its name, if just one scan has that.
  function scanOf(record) {
    if (record.id) return scans.find(({ id }) => id === record.id.trim());
    const named = scans.filter(
      ({ input, series }) => input === record.input && (!record.series || series === record.series),
    );
    return named.length === 1 ? named[0] : undefined;
  }

  function changesIn(text) {
    const { columns, records } = Csv.parse(text);
    if (!columns.includes("decision") || !["id", "input"].some((name) => columns.includes(name))) {
      throw new Error('it needs a column "decision", and a column "id" or "input"');
    }
    const changes = new Map();
    const strangers = [];
    for (const record of records.filter((each) => !isBlank(each))) {
      const decision = choiceIn(record.decision);
      if (decision === undefined) {
        throw new Error(`"${record.decision}" is none of ${Object.keys(CHOICES).join(", ")}`);
      }
      const scan = scanOf(record);
      if (!scan) {
        strangers.push(record.input || record.id);
        continue;
      }
      // An empty cell takes nothing away.
      const old = of(scan.id);
      const entry = { decision: decision || old.decision, note: record.note || old.note };
      if ((changes.get(scan.id) ?? entry).decision !== entry.decision) {
        throw new Error(`it has two decisions on ${scan.input}`);
      }
      changes.set(scan.id, entry);
    }
    return { changes, strangers };
  }

  async function load(file) {
    const text = await file
      .arrayBuffer()
      .then((bytes) => new TextDecoder("utf-8", { fatal: true }).decode(bytes))
      .catch(() => Promise.reject(new Error('it cannot be read as UTF-8. Save it as "CSV UTF-8"')));
    const { changes, strangers } = changesIn(text);
    beforeLoading = new Map([...changes.keys()].map((id) => [id, of(id)]));
    const differs = (id, name) => of(id)[name] && of(id)[name] !== changes.get(id)[name];
    const replaced = [...changes.keys()].filter((id) =>
      ["decision", "note"].some((name) => differs(id, name)),
    );
    put(changes);
    const sentences = [`Loaded ${plural(changes.size, "decision")} from ${file.name}.`];
    if (replaced.length) sentences.push(`That replaced ${replaced.length} made here.`);
    if (strangers.length) {
      sentences.push(
        `Left out ${strangers.length}, such as ${strangers[0]}: ` +
          "not in this report, or decided on another translation.",
      );
    }
    return sentences.join(" ");
  }

  function tell(text) {
    byId("loaded").hidden = false;
    byId("loaded").firstChild.textContent = text;
    byId("undo").hidden = !beforeLoading.size;
  }

  byId("save").addEventListener("click", () => {
    const decided = scans.filter(({ id }) => !isBlank(of(id)));
    Csv.save(
      "decisions.csv",
      COLUMNS,
      decided.map((scan) => ({ ...scan, ...of(scan.id) })),
    );
  });
  byId("load").addEventListener("click", () => byId("decisions-file").click());
  byId("decisions-file").addEventListener("change", async ({ target }) => {
    const [file] = target.files;
    if (!file) return;
    beforeLoading = new Map();
    tell(
      await load(file).catch((error) => `Nothing was loaded from ${file.name}: ${error.message}.`),
    );
    target.value = ""; // else the same file could not be chosen again
  });
  byId("undo").addEventListener("click", () => {
    put(beforeLoading);
    beforeLoading = new Map();
    tell("The decisions are as they were before.");
  });
  addEventListener("storage", () => {
    recall();
    put([]);
  });
  recall();

  return {
    choices: Object.keys(CHOICES),
    of,
    set: (id, change) => put([[id, { ...of(id), ...change }]]),
    onChange: (listener) => listeners.push(listener),
  };
})();
