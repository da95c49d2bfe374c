// The view of one scan. The address names it after the #, so that the back button and links work.
"use strict";

(() => {
  const AXES = {
    axial: { across: 0, up: 1, through: 2 },
    coronal: { across: 0, up: 2, through: 1 },
    sagittal: { across: 1, up: 2, through: 0 },
  };
  const STEPS = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 };
  const SHORTCUTS = {
    f: "flip",
    o: "overlay",
    s: "parameters",
    c: "cross",
    u: "jump",
    n: "next",
    p: "previous",
    escape: "back",
  };
  const NOTABLE_TILT = 5; // degrees
  const SATURATED_CODE = 250; // a value clipped to 255 may come out of a JPEG a little lower
  const NO_INPUT =
    "The input is not among the outputs. To add it here, run the same translate command again " +
    "without --no-report: nothing is translated twice.";

  const byId = (id) => document.getElementById(id);
  const viewer = byId("viewer");
  const scales = JSON.parse(byId("scales").textContent);
  const planes = [...viewer.querySelectorAll(".plane")].map((element) => ({
    element,
    axes: AXES[element.dataset.plane],
    slider: element.querySelector("input"),
    panels: [...element.querySelectorAll(".panel")],
  }));
  let scan = null;
  let point = null;
  let activePlane = planes[0];
  let openRow = null;
  let visits = 0;

  const isOn = (id) => byId(id)?.getAttribute("aria-pressed") === "true";
  const slicesOf = (plane) => scan.layers.translation.sides[plane.axes.through];
  const sliceOf = (plane) => Voxels.indexOf(point[plane.axes.through], slicesOf(plane));
  const copyOf = (element) => element.cloneNode(true).childNodes;
  const percent = (fraction) => `${100 * fraction}%`;

  function draw() {
    if (!scan) return;
    const flipped = isOn("flip") && "source" in scan.layers;
    viewer.classList.toggle("is-flipped", flipped);
    viewer.classList.toggle("with-parameters", isOn("parameters"));
    viewer.classList.toggle("with-cross", isOn("cross"));
    for (const plane of planes) {
      plane.slider.value = sliceOf(plane) + 1;
      plane.element.querySelector("output").value = `${sliceOf(plane) + 1} / ${slicesOf(plane)}`;
      plane.element.classList.toggle("active", plane === activePlane);
      plane.element.style.setProperty("--x", percent(point[plane.axes.across]));
      plane.element.style.setProperty("--y", percent(1 - point[plane.axes.up]));
      for (const panel of plane.panels.filter((each) => each.offsetParent)) {
        const isTranslation = panel.dataset.kind === "translation";
        const layer = scan.layers[isTranslation && flipped ? "source" : panel.dataset.kind];
        const overlay = isTranslation && isOn("overlay") ? scan.layers.uncertainty : null;
        layer.paint(panel.querySelector("canvas"), plane.axes, point, overlay);
      }
    }
    for (const cell of viewer.querySelectorAll("[data-value]")) {
      cell.textContent = describe(cell.dataset.value);
    }
  }

  function describe(kind) {
    if (kind === "position") {
      const [x, y, z] = point;
      const position = scan.to_world.map(([a, b, c, d]) => Math.round(a * x + b * y + c * z + d));
      return `${position.join(", ")} mm`;
    }
    const layer = scan.layers[kind];
    if (!layer) return "";
    const value = layer.valueAt(point);
    const clipped = kind !== "shape" && value > layer.values[SATURATED_CODE];
    return `${clipped ? "≥" : "≈"} ${Number(value.toPrecision(2))}`;
  }

  function describeGeometry() {
    const sizes = scan.extent.map((mm, axis) => Number((mm / scan.native[axis]).toPrecision(3)));
    const [native, shown] = [scan.native, scan.layers.translation.sides].map((s) => s.join("×"));
    const reduced = shown === native ? "" : `, shown as ${shown}`;
    const sentences = [`${native} voxels of ${sizes.join("×")} mm${reduced}.`];
    if (scan.tilt >= NOTABLE_TILT) sentences.push(`Its planes tilt by ${Math.round(scan.tilt)}°.`);
    if (!scan.oriented) sentences.push("Its header does not say which side is left.");
    return sentences.join(" ");
  }

  function layOut() {
    // All three planes have one scale: lengths are in units of the longest side.
    const longest = Math.max(...scan.extent);
    viewer.style.setProperty("--heights", (scan.extent[1] + 2 * scan.extent[2]) / longest);
    for (const plane of planes) {
      const [width, height] = [scan.extent[plane.axes.across], scan.extent[plane.axes.up]];
      plane.element.style.setProperty("--width", width / longest);
      plane.element.style.setProperty("--ratio", width / height);
      plane.slider.max = slicesOf(plane);
    }
    for (const element of viewer.querySelectorAll("[data-kind]")) {
      element.hidden = !(element.dataset.kind in scan.layers);
    }
    viewer.classList.toggle("unoriented", !scan.oriented);
    byId("flip").disabled = !scan.layers.source;
    byId("message").textContent = scan.layers.source ? "" : NO_INPUT;
    byId("geometry").textContent = describeGeometry();
    byId("planes").hidden = false;
  }

  function introduce(row, rows) {
    byId("title").replaceChildren(...copyOf(row.querySelector(".name")));
    byId("title").querySelector("a").removeAttribute("href");
    byId("verdict").replaceChildren(...copyOf(row.querySelector(".status")));
    const sigma = row.querySelector(".sigma")?.textContent;
    if (sigma) byId("verdict").append(` mean σ ${sigma}`);
    byId("reasons").replaceChildren(...copyOf(row.querySelector(".reasons")));
    byId("files").replaceChildren(...copyOf(row.querySelector("template").content));
    const listed = rows.filter((each) => each === row || !each.hidden);
    for (const [id, step] of Object.entries({ previous: -1, next: 1 })) {
      const neighbour = listed[listed.indexOf(row) + step];
      if (neighbour) byId(id).href = `#${neighbour.dataset.key}`;
      else byId(id).removeAttribute("href");
    }
  }

  async function followAddress() {
    const visit = ++visits;
    const rows = [...document.querySelectorAll('#scans tbody tr:not([data-key=""])')];
    const row = rows.find((each) => `#${each.dataset.key}` === location.hash);
    const lastRow = openRow;
    [openRow, scan] = [row, null];
    viewer.hidden = !row;
    byId("batch").hidden = Boolean(row);
    if (!row) {
      lastRow?.querySelector(".name a").focus({ preventScroll: true });
      lastRow?.scrollIntoView({ block: "center" });
      return;
    }
    // One scan's pictures must never stand under another's name.
    byId("planes").hidden = true;
    for (const cell of viewer.querySelectorAll("[data-value], #geometry")) cell.textContent = "";
    byId("message").textContent = "Loading…";
    introduce(row, rows);
    byId("title").focus({ preventScroll: true });
    scrollTo(0, 0);
    const loaded = await Voxels.load(row.dataset.key, scales).catch(() => null);
    if (visit !== visits) return;
    if (!loaded) {
      const folder = document.body.dataset.assets;
      byId("message").textContent =
        `Its pictures cannot be loaded from ${folder}. Run ugac-med report to make them again.`;
      return;
    }
    [scan, point] = [loaded, [...loaded.centre]];
    layOut();
    draw();
  }

  function goToSlice(plane, index) {
    const slices = slicesOf(plane);
    point[plane.axes.through] = (Math.max(0, Math.min(slices - 1, index)) + 0.5) / slices;
    activePlane = plane;
    draw();
  }

  function pointAt(plane, event) {
    const box = event.currentTarget.getBoundingClientRect();
    const within = (fraction) => Math.max(0, Math.min(1, fraction));
    point[plane.axes.across] = within((event.clientX - box.left) / box.width);
    point[plane.axes.up] = within((box.bottom - event.clientY) / box.height);
    activePlane = plane;
    draw();
  }

  for (const plane of planes) {
    plane.slider.addEventListener("input", () => goToSlice(plane, plane.slider.value - 1));
    plane.slider.addEventListener("focus", () => {
      activePlane = plane;
      for (const each of planes) each.element.classList.toggle("active", each === plane);
    });
    for (const picture of plane.element.querySelectorAll(".picture")) {
      picture.addEventListener("click", (event) => pointAt(plane, event));
      picture.addEventListener("mousemove", (event) => event.buttons === 1 && pointAt(plane, event));
    }
  }
  for (const button of viewer.querySelectorAll("[aria-pressed]")) {
    button.addEventListener("click", () => {
      button.setAttribute("aria-pressed", !isOn(button.id));
      draw();
    });
  }
  byId("jump")?.addEventListener("click", () => {
    if (!scan?.region) return;
    point = [...scan.region];
    byId("cross").setAttribute("aria-pressed", true);
    draw();
  });
  document.addEventListener("keydown", (event) => {
    if (viewer.hidden || event.altKey || event.ctrlKey || event.metaKey) return;
    if (scan && event.key in STEPS) {
      event.preventDefault();
      goToSlice(activePlane, sliceOf(activePlane) + STEPS[event.key]);
    } else {
      byId(SHORTCUTS[event.key.toLowerCase()])?.click();
    }
  });
  addEventListener("hashchange", followAddress);
  followAddress();
})();
