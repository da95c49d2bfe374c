// The pictures of one scan, drawn from the view in the address.
"use strict";

const Stage = (() => {
  const AXES = {
    axial: { across: 0, up: 1, through: 2 },
    coronal: { across: 0, up: 2, through: 1 },
    sagittal: { across: 1, up: 2, through: 0 },
  };
  const WITH_PARAMETERS = ["source", "translation", "uncertainty", "scale", "shape"];
  const MAX_ZOOM = 32;
  const element = byId("stage");
  const planes = all(".plane").map((section) => ({
    section,
    name: section.dataset.plane,
    axes: AXES[section.dataset.plane],
    slider: section.querySelector("input"),
    panels: all(".panel", section).map((figure) => ({
      figure,
      column: figure.dataset.column,
      canvas: figure.querySelector("canvas"),
      slice: make("canvas"),
    })),
  }));
  let scan = null;
  let pixelsPerMm = 1;
  let markedPlane = planes[0];
  let markedColumn = "translation";

  const has = (kind) => Object.hasOwn(scan.layers, kind);
  const extent = (axis) => scan.sides[axis] * scan.spacing[axis];
  const enlarged = () => planes.find(({ name }) => name === Address.get("plane"));
  const marked = () => enlarged() ?? markedPlane;
  const zoom = () => clamp(Address.numbers("zoom", 1)?.[0] ?? 1, 1, MAX_ZOOM);
  const middleOf = (plane) => Address.numbers(plane.name, 2) ?? [0.5, 0.5];
  const inFile = (index, axis) => (scan.backwards[axis] ? scan.sides[axis] - 1 - index : index);

  const kinds = () => Object.keys(scan.layers);
  // α and β take the place of all real scans but the first, which would leave them no room.
  function columns() {
    if (Address.get("alone") && has("translation")) return ["translation"];
    return kinds().filter(
      (kind) => !(has("scale") || has("shape")) || WITH_PARAMETERS.includes(kind),
    );
  }

  const kindIn = (column) =>
    column === "translation" && has(Address.get("flip")) ? Address.get("flip") : column;
  const isOverlaid = (column) =>
    column === "translation" && Address.get("overlay") && has("uncertainty");
  const bars = () =>
    kinds().filter(
      (kind) => columns().includes(kind) || (kind === "uncertainty" && isOverlaid("translation")),
    );

  // The address has the file's own indices, which mean the same in any other viewer.
  function toFile(point) {
    const index = [];
    for (const axis of [0, 1, 2]) index[scan.file_axes[axis]] = inFile(point[axis], axis);
    return index;
  }

  const snapped = (point) =>
    scan.sides.map((side, axis) => clamp(Math.round(point[axis]), 0, side - 1));

  function point() {
    const index = Address.numbers("at", 3);
    return snapped(index ? scan.file_axes.map((n, axis) => inFile(index[n], axis)) : scan.centre);
  }

  // An aligned real scan of the target is in the synthetic one's units, so the two have one window.
  const windowOwner = (kind) => (scan.layers[kind].sharesWindow ? "translation" : kind);
  const usualWindow = (kind) => scan.layers[windowOwner(kind)].window;
  const windowName = (kind) => `window-${windowOwner(kind)}`;

  // In fractions of the usual window, so that it suits the next scan too.
  function endsOf(kind) {
    const ends = Address.numbers(windowName(kind), 2);
    return ends && ends[0] < ends[1] ? ends : [0, 1];
  }

  function windowOf(kind) {
    const [low, high] = usualWindow(kind);
    return endsOf(kind).map((end) => low + end * (high - low));
  }

  // Where the whole slice lies in a picture of this size, in pixels.
  function placeOf(plane, box, factor = zoom()) {
    const [u, v] = middleOf(plane);
    const width = extent(plane.axes.across) * pixelsPerMm * factor;
    const height = extent(plane.axes.up) * pixelsPerMm * factor;
    return {
      left: box.width / 2 - u * width,
      top: box.height / 2 - (1 - v) * height,
      width,
      height,
    };
  }

  const fractionsOf = (index, { across, up }) =>
    [across, up].map((axis) => (index[axis] + 0.5) / scan.sides[axis]);

  function fractionsAt(plane, box, [x, y]) {
    const { left, top, width, height } = placeOf(plane, box);
    return [(x - box.left - left) / width, 1 - (y - box.top - top) / height];
  }

  const visible = (plane) => plane.panels.filter(({ column }) => columns().includes(column));
  const boxOf = (plane) => visible(plane)[0].canvas.getBoundingClientRect();

  // All planes have one scale: the largest at which each fits.
  function layOut() {
    const shown = enlarged() ? [enlarged()] : planes;
    element.classList.toggle("enlarged", Boolean(enlarged()));
    element.classList.toggle("alone", columns().length === 1);
    element.classList.toggle("with-cross", !Address.get("nocross"));
    element.classList.toggle("unoriented", !scan.oriented);
    element.classList.toggle("dragging", Boolean(Address.get("tool")) || zoom() > 1);
    element.style.setProperty("--longest", Math.max(extent(0), extent(1)));
    for (const { section, axes } of planes) {
      section.hidden = !shown.some((plane) => plane.section === section);
      section.style.setProperty("--width", extent(axes.across));
      section.style.setProperty("--height", extent(axes.up));
    }
    // The colour bars wrap as the pictures do, so that none stands above another's picture.
    element.style.setProperty("--columns", columns().length > 4 ? 3 : columns().length);
    if (enlarged()) {
      element.style.setProperty("--columns", columns().length);
      element.style.setProperty("--columns", bestColumns(enlarged()));
    }
    const fits = shown.map((plane) => {
      const { width, height } = boxOf(plane);
      return Math.min(width / extent(plane.axes.across), height / extent(plane.axes.up));
    });
    pixelsPerMm = Math.min(...fits);
  }

  // How many pictures of one plane go side by side, for them to be largest.
  function bestColumns({ section, axes }) {
    const { width, height } = section.querySelector(".panels").getBoundingClientRect();
    const count = columns().length;
    const fit = (side) =>
      Math.min(
        width / side / extent(axes.across),
        height / Math.ceil(count / side) / extent(axes.up),
      );
    return columns().reduce((best, _, n) => (fit(n + 1) > fit(best) ? n + 1 : best), 1);
  }

  function describe(column) {
    const { label, role, isAligned } = scan.layers[kindIn(column)];
    const remarks = [!isAligned && "not aligned", role === "translation" && "research only"];
    return [`${label}${isOverlaid(column) ? " under σ" : ""}`, ...remarks]
      .filter(Boolean)
      .join(" · ");
  }

  function drawPlane(plane, index) {
    const { axes, section, slider } = plane;
    const box = boxOf(plane);
    const { left, top, width, height } = placeOf(plane, box);
    const [u, v] = fractionsOf(index, axes);
    const slice = index[axes.through];
    const number = `${inFile(slice, axes.through) + 1} / ${scan.sides[axes.through]}`;
    slider.max = scan.sides[axes.through] - 1;
    slider.value = slice;
    slider.setAttribute("aria-valuetext", number);
    section.querySelector("output").value = number;
    section.querySelector("button").textContent = enlarged() ? "All planes" : "Enlarge";
    section.classList.toggle("marked", plane === marked());
    const pixels = { x: left + u * width, y: top + (1 - v) * height, left, right: left + width };
    for (const [name, value] of Object.entries(pixels)) {
      section.style.setProperty(`--${name}`, `${value}px`);
    }
    for (const panel of visible(plane)) {
      const shown = [kindIn(panel.column), ...(isOverlaid(panel.column) ? ["uncertainty"] : [])];
      const painted = JSON.stringify([slice, shown, shown.map(windowOf)]);
      if (panel.painted !== painted) {
        const layers = shown.map((kind) => ({ layer: scan.layers[kind], window: windowOf(kind) }));
        Voxels.paint(panel.slice, scan, axes, slice, ...layers);
        panel.painted = painted;
      }
      const { canvas, figure } = panel;
      canvas.width = Math.round(box.width * devicePixelRatio);
      canvas.height = Math.round(box.height * devicePixelRatio);
      const context = canvas.getContext("2d");
      context.scale(canvas.width / box.width, canvas.height / box.height);
      context.drawImage(panel.slice, left, top, width, height);
      figure.querySelector("figcaption").textContent = describe(panel.column);
      figure.classList.toggle("flipped", kindIn(panel.column) !== panel.column);
      figure.classList.toggle(
        "synthetic",
        scan.layers[kindIn(panel.column)].role === "translation",
      );
      canvas.setAttribute("aria-label", `${describe(panel.column)}, ${plane.name}`);
    }
  }

  function drawLegend() {
    for (const bar of all("#legend .bar:not([hidden])")) {
      const { column } = bar.dataset;
      const kind = kindIn(column);
      const { colours, label, labels } = scan.layers[kind];
      const [low, high] = windowOf(kind);
      const decimals = clamp(2 - Math.floor(Math.log10(high - low)), 0, 20);
      bar.querySelector("figcaption").textContent = label;
      bar.classList.toggle("flipped", kind !== column);
      bar.classList.toggle("marked", column === markedIn());
      paintBar(bar.querySelector("canvas"), colours);
      for (const [n, field] of all("input", bar).entries()) {
        field.hidden = !labels;
        if (!bar.classList.contains("typed"))
          field.value = Number([low, high][n].toFixed(decimals));
        field.setAttribute("aria-label", `${label}: ${n ? "top" : "bottom"} of the window`);
      }
    }
  }

  function drawReadout(index) {
    const world = Voxels.moved(scan.to_world, index);
    const lines = [
      ["voxel", "Voxel, from 0", toFile(index).join(", ")],
      ["position", "RAS, in mm", world.map((mm) => Number(mm.toFixed(1))).join(", ")],
      ...Object.values(scan.layers).map((layer) => [
        layer.kind,
        layer.kind === "real" && !layer.isAligned
          ? `${layer.label}, in its own units`
          : layer.label,
        layer.labelAt(index) ?? "not known",
      ]),
    ];
    const cells = lines.flatMap(([name, label, value]) => {
      const cell = make("dd", { textContent: value });
      cell.dataset.value = name;
      return [make("dt", { textContent: label }), cell];
    });
    byId("readout").replaceChildren(...cells);
  }

  function draw() {
    element.classList.toggle("empty", !scan);
    if (!scan) return byId("readout").replaceChildren();
    const index = point();
    for (const each of all("[data-column]")) {
      each.hidden = !(each.matches(".bar") ? bars() : columns()).includes(each.dataset.column);
    }
    drawLegend();
    layOut();
    for (const plane of planes) if (!plane.section.hidden) drawPlane(plane, index);
    drawReadout(index);
  }

  const markedIn = () => (bars().includes(markedColumn) ? markedColumn : columns()[0]);

  function mark(plane, column) {
    [markedPlane, markedColumn] = [plane ?? markedPlane, column ?? markedColumn];
    draw();
  }

  function show(shown) {
    scan = shown;
    for (const panel of planes.flatMap((plane) => plane.panels)) panel.painted = null;
    draw();
  }

  new ResizeObserver(draw).observe(byId("planes"));

  return {
    ...{ MAX_ZOOM, planes, show, draw, mark, marked, markedIn, enlarged, kindIn },
    ...{ point, snapped, toFile, zoom, middleOf, boxOf, placeOf },
    ...{ fractionsOf, fractionsAt, usualWindow, windowName, endsOf },
    get scan() {
      return scan;
    },
  };
})();
