// What is decided about each scan: in the output folder, and since then in this browser.
"use strict";

const Decisions = (() => {
  const NONE = { decision: "", note: "" };
  const scans = DATA.rows.map((row) => row.cells).filter((cells) => cells.id);
  // By id. An entry is `saved` once it is in a file, and its `base` is what the folder had then.
  const local = new Map();
  const listeners = [];

  const inFolder = (id) => DATA.decisions[id] ?? NONE;
  const textOf = ({ decision, note }) => (decision || note ? `${decision} ${note}` : "");
  const same = (first, second) => textOf(first) === textOf(second);
  // Pages on disk may share their storage, and a failed scan's id holds nothing but its name.
  const slot = (id) => `ugac-med decision ${id}${id.endsWith("-failed") ? location.pathname : ""}`;

  // The folder's later word counts, unless that would lose what no file has.
  function of(id) {
    const [own, kept] = [local.get(id), inFolder(id)];
    const isPast = own?.saved && own.base !== textOf(kept);
    return !own || isPast || (kept !== NONE && same(own, kept)) ? kept : own;
  }

  const unsaved = () => scans.filter(({ id }) => of(id) === local.get(id) && !of(id).saved);

  function recall() {
    const names = new Set(Object.keys(localStorage));
    for (const { id } of scans) {
      if (names.has(slot(id))) local.set(id, JSON.parse(localStorage.getItem(slot(id))));
    }
  }

  // Whether the browser allowed it.
  function inStorage(action) {
    try {
      action();
      return true;
    } catch {
      byId("no-storage").hidden = false;
      return false;
    }
  }

  // One slot for each scan, so that two tabs never overwrite each other's work.
  function put(changes) {
    const ids = [...changes].map(([id, entry]) => {
      if (entry) local.set(id, { ...entry, base: textOf(inFolder(id)) });
      else local.delete(id);
      return id;
    });
    const isKept = inStorage(() => {
      for (const id of ids) {
        if (local.has(id)) localStorage.setItem(slot(id), JSON.stringify(local.get(id)));
        else localStorage.removeItem(slot(id));
      }
    });
    for (const listener of listeners) listener();
    return isKept;
  }

  addEventListener("storage", ({ key, newValue }) => {
    const scan = scans.find(({ id }) => slot(id) === key);
    if (scan && newValue) local.set(scan.id, JSON.parse(newValue));
    else local.delete(scan?.id);
    put([]);
  });
  addEventListener("beforeunload", (event) => unsaved().length && event.preventDefault());
  inStorage(recall);

  return {
    choices: ["rejected", "doubted", "accepted"],
    ...{ scans, of, inFolder, same, put, unsaved },
    own: (id) => (of(id) === local.get(id) ? of(id) : undefined),
    isUntouched: (id) => of(id) === NONE,
    set: (id, change) => put([[id, { ...of(id), ...change, saved: false }]]),
    onChange: (listener) => listeners.push(listener),
  };
})();
