// The view of one scan: which it is, what is said and decided about it, its buttons and its keys.
"use strict";

(() => {
  const ARROWS = { ArrowLeft: [-1, 0], ArrowDown: [0, -1], ArrowRight: [1, 0], ArrowUp: [0, 1] };
  const PAN_PIXELS = 30;
  const ZOOM_STEP = 1.4;
  const WINDOW_STEP = 0.1;
  const NOTABLE_TILT = 5; // degrees
  const PARAMETERS = ["scale", "shape"];
  const AGAIN = "run the same command again: nothing is translated twice.";
  // By its button: the name in the address, the value there, and the kinds of which it needs one.
  const SWITCHES = {
    flip: ["flip", "source", ["source"]],
    "flip-real": ["flip", "real", ["real"]],
    overlay: ["overlay", "1", ["uncertainty"]],
    parameters: ["parameters", "1", PARAMETERS],
    alone: ["alone", "1", ["translation"]],
  };
  // What belongs to one head. The switches and the windows go on to the next.
  const UNZOOMED = { zoom: "", axial: "", coronal: "", sagittal: "" };
  const PAGE_TITLE = document.title;
  const viewer = byId("viewer");
  const links = { back: null, previous: null, next: null };
  let row = null;
  let visits = 0;
  let shownKinds = "";

  const copyOf = (cell) => row.element.querySelector(cell)?.cloneNode(true).childNodes ?? [];
  const has = (kind) => row.columns.some((column) => column.kind === kind);
  const isOn = ([name, value]) => Address.get(name) === value;

  // α and β are loaded on demand.
  function wantedColumns() {
    const usual = row.columns.filter(({ kind }) => !PARAMETERS.includes(kind));
    return Address.get("parameters") || !usual.length ? row.columns : usual;
  }

  function introduce() {
    const { input, series } = row.cells;
    document.title = `${[input, series].filter(Boolean).join(" ")} · ${PAGE_TITLE}`;
    byId("title").replaceChildren(
      input,
      ...all(".name small", row.element).map((s) => s.cloneNode(true)),
    );
    byId("verdict").replaceChildren(...copyOf(".status"));
    for (const [cell, name] of [
      [".error", "expected error"],
      [".sigma", "mean σ"],
    ]) {
      const [number] = copyOf(cell);
      if (number)
        byId("verdict").append(" ", make("span", { textContent: `${name} ${number.data}` }));
    }
    byId("deciding").textContent = row.cells.target && `On the ${row.cells.target.toUpperCase()}:`;
    byId("reasons").replaceChildren(...copyOf(".reasons"));
  }

  // The exam's other synthetic scans, each of which has a σ and a decision of its own.
  function showSiblings() {
    const others = row.columns.filter(({ id }) => id !== row.cells.id);
    const links = others.map(({ id, target }) => {
      const changes = { ...UNZOOMED, at: "", scan: id.split("-")[0] };
      const link = make("a", { href: Address.link(changes), textContent: `Review the ${target.toUpperCase()}` });
      link.addEventListener("click", (event) => Address.follow(event, changes));
      return link;
    });
    byId("siblings").replaceChildren(...links);
  }

  function showNeighbours() {
    const rows = Table.around(row);
    const place = rows.indexOf(row);
    const to = (key) => ({ ...UNZOOMED, at: "", scan: key });
    byId("count").textContent = place < 0 ? "" : `${place + 1} of ${rows.length}`;
    links.back = to("");
    links.previous = rows[place - 1] && to(rows[place - 1].key);
    links.next = rows[place + 1] && to(rows[place + 1].key);
    for (const [id, changes] of Object.entries(links)) {
      if (changes) byId(id).href = Address.link(changes);
      else byId(id).removeAttribute("href");
    }
  }

  function showDecision() {
    if (!row) return;
    const { decision, note } = Decisions.of(row.cells.id);
    for (const choice of Decisions.choices) press(byId(choice), choice === decision);
    byId("undecided").disabled = !decision;
    if (byId("note").value !== note) byId("note").value = note;
  }

  function showSwitches() {
    for (const [id, each] of Object.entries(SWITCHES)) press(byId(id), isOn(each));
    for (const button of all("[data-tool]"))
      press(button, button.dataset.tool === Address.get("tool"));
    press(byId("cross"), !Address.get("nocross"));
    byId("controls").hidden = !row.columns.length;
    for (const [id, [, , kinds]] of Object.entries(SWITCHES)) {
      byId(id).hidden = !kinds.some(has) || !(id === "parameters" || has("translation"));
    }
    byId("jump").hidden = !has("uncertainty");
  }

  function describeGeometry({ sides, spacing, file_axes: axes, tilt, oriented }) {
    const inFileOrder = (triple) => [0, 1, 2].map((n) => triple[axes.indexOf(n)]).join("×");
    const sizes = spacing.map((mm) => Number(mm.toPrecision(3)));
    const sentences = [`${inFileOrder(sides)} voxels of ${inFileOrder(sizes)} mm.`];
    if (tilt >= NOTABLE_TILT) sentences.push(`Its planes tilt by ${Math.round(tilt)}°.`);
    if (!oriented) sentences.push("Its header does not say which side is left.");
    return sentences.join(" ");
  }

  function describeInputs({ layers }) {
    if (DATA.pseudonymised)
      return "The real scans are left out, since this batch is pseudonymised.";
    if (!layers.source)
      return `The input is not here. To see it, leave out --no-report and ${AGAIN}`;
    if (layers.source.labels) return "";
    return `The input is a picture from an earlier version, with no values. For those, ${AGAIN}`;
  }

  // Only once the list is open, since the only way to tell is to load each file.
  function listFiles() {
    const items = Object.entries(row && byId("files").open ? row.files : {}).map(([kind, path]) => {
      const name = kind.replace("_dicom", " (DICOM)");
      const item = make("li");
      item.append(make("a", { href: `./${path}`, textContent: name }));
      if (name !== kind) return item; // a folder cannot be loaded
      Voxels.exists(`./${path}`).then((exists) => {
        const bytes = Uint8Array.from(unescape(path), (each) => each.charCodeAt(0));
        const text = `${new TextDecoder().decode(bytes)} is missing from this page's folder.`;
        if (!exists)
          item.replaceChildren(make("span", { className: "missing", textContent: text }));
      });
      return item;
    });
    byId("files")
      .querySelector("ul")
      .replaceChildren(...items);
  }

  function open() {
    Stage.show(null); // one scan's pictures must never stand under another's name
    Moves.forgetTyping();
    byId("geometry").textContent = "";
    byId("message").textContent = row.columns.length
      ? "Loading…"
      : "There is nothing to show of it.";
    introduce();
    showSiblings();
    showDecision();
    listFiles();
    byId("title").focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  async function load(columns) {
    const visit = ++visits;
    const isWanted = () => visit === visits;
    if (!columns.length) return;
    const scan = await Voxels.load(row.cells.id, columns, isWanted).catch((error) => {
      if (isWanted()) byId("message").textContent = error.message;
    });
    if (!scan || !isWanted()) return;
    byId("message").textContent = describeInputs(scan);
    byId("geometry").textContent = describeGeometry(scan);
    Stage.show(scan);
  }

  function close(last) {
    visits++;
    Stage.show(null);
    document.title = PAGE_TITLE;
    Table.linkTo(last)?.focus({ preventScroll: true });
    Table.linkTo(last)?.scrollIntoView({ block: "center" });
  }

  function followAddress() {
    const [key, last] = [Address.get("scan"), row];
    row = Table.find(key) ?? null;
    byId("unknown").hidden = Boolean(row || !key);
    byId("unknown").textContent =
      `The key "${key}" in the address is unknown: no scan here has it.`;
    viewer.hidden = !row;
    byId("batch").hidden = Boolean(row);
    if (!row) return last && close(last);
    const kinds = String(wantedColumns().map(({ kind }) => kind));
    if (row === last) Stage.draw();
    else open();
    if (row !== last || kinds !== shownKinds) load(wantedColumns());
    shownKinds = kinds;
    showNeighbours();
    showSwitches();
  }

  function reset() {
    const windows = Object.keys(Stage.scan.layers).map((kind) => [`window-${kind}`, ""]);
    Moves.forgetTyping();
    Address.set({ ...UNZOOMED, ...Object.fromEntries(windows) });
  }

  function jump() {
    Address.set({ nocross: "" });
    Moves.moveTo(Stage.scan.region);
  }

  // Whether it was a key of the pictures.
  function moveByKey(key, shift) {
    const plane = Stage.marked();
    const chosen = Stage.planes[key - 1];
    const sign = shift ? -1 : 1;
    if (key in ARROWS) {
      const [right, up] = ARROWS[key];
      if (shift) Moves.pan(plane, [-right * PAN_PIXELS, up * PAN_PIXELS]);
      else Moves.step(plane, right + up);
    } else if (chosen) {
      Stage.mark(chosen);
      if (Stage.enlarged()) Address.set({ plane: chosen.name });
    } else if (key === "E") Moves.enlarge(plane);
    else if (key === "W") Moves.adjustWindow(-sign * 2 * WINDOW_STEP, 0);
    else if (key === "L") Moves.adjustWindow(0, -sign * WINDOW_STEP);
    else return false;
    return true;
  }

  function onKey(event) {
    if (!row || byId("help").open || event.altKey || event.ctrlKey || event.metaKey) return;
    const key = event.key.length === 1 ? event.key.toUpperCase() : event.key;
    if (event.target.matches("textarea, input:not([type=range])")) {
      if (["Enter", "Escape"].includes(key) && !event.isComposing && !event.shiftKey) {
        event.preventDefault();
        byId("title").focus({ preventScroll: true });
      }
      return;
    }
    const target = all("[aria-keyshortcuts]:not([hidden])", viewer).find((each) =>
      each.getAttribute("aria-keyshortcuts").split(" ").includes(key),
    );
    if (target === byId("note")) target.focus();
    else target?.click();
    if (target || (Stage.scan && moveByKey(key, event.shiftKey))) event.preventDefault();
  }

  const onClick = (id, action) => byId(id).addEventListener("click", () => Stage.scan && action());
  for (const [id, each] of Object.entries(SWITCHES)) {
    onClick(id, () => Address.set({ [each[0]]: isOn(each) ? "" : each[1] }));
  }
  onClick("cross", () => Address.set({ nocross: Address.get("nocross") ? "" : "1" }));
  onClick("zoom-in", () => Moves.zoomBy(ZOOM_STEP));
  onClick("zoom-out", () => Moves.zoomBy(1 / ZOOM_STEP));
  onClick("reset", reset);
  onClick("jump", jump);
  for (const button of all("[data-tool]")) {
    button.addEventListener("click", () => Address.set({ tool: button.dataset.tool }));
  }
  for (const id of Object.keys(links)) {
    byId(id).addEventListener("click", (event) => links[id] && Address.follow(event, links[id]));
  }
  for (const decision of [...Decisions.choices, ""]) {
    const decide = () => Decisions.set(row.cells.id, { decision });
    byId(decision || "undecided").addEventListener("click", decide);
  }
  byId("note").addEventListener("input", () =>
    Decisions.set(row.cells.id, { note: byId("note").value }),
  );
  byId("files").addEventListener("toggle", listFiles);
  document.addEventListener("keydown", onKey);
  Decisions.onChange(showDecision);
  Address.onChange(followAddress);
  Address.start();
})();
