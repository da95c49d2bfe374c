// The ways to change the view of a scan. Each writes to the address, from which the stage is drawn.
"use strict";

const Moves = (() => {
  const { MAX_ZOOM, planes, mark, markedIn, enlarged, kindIn, endsOf } = Stage;
  const { usualWindow, windowName, point, snapped, toFile } = Stage;
  const { zoom, middleOf, boxOf, placeOf, fractionsOf, fractionsAt } = Stage;
  const NARROWEST_WINDOW = 0.01; // of the usual one

  const short = (numbers) => numbers.map((number) => Number(number.toFixed(4)));

  // The other planes follow, if the crosshair would leave their pictures.
  function moveTo(target, from) {
    const index = snapped(target);
    const changes = { at: toFile(index) };
    for (const plane of planes.filter((each) => each !== from && zoom() > 1)) {
      const box = boxOf(plane); // empty if another is enlarged
      const { width, height } = placeOf(plane, box);
      const reach = [box.width / width / 2, box.height / height / 2];
      const wanted = fractionsOf(index, plane.axes);
      const follow = (middle, n) => (Math.abs(wanted[n] - middle) < reach[n] ? middle : wanted[n]);
      changes[plane.name] = short(middleOf(plane).map(follow));
    }
    Address.set(changes);
  }

  function pointAt(plane, box, [x, y]) {
    const inside = [clamp(x, box.left, box.right), clamp(y, box.top, box.bottom)];
    const [target, fractions] = [point(), fractionsAt(plane, box, inside)];
    for (const [n, axis] of [plane.axes.across, plane.axes.up].entries()) {
      target[axis] = fractions[n] * Stage.scan.sides[axis] - 0.5;
    }
    moveTo(target, plane);
  }

  function step(plane, steps) {
    const target = point();
    target[plane.axes.through] += steps;
    moveTo(target, plane);
  }

  // What is under the pointer stays there. In the other planes, the crosshair does.
  function zoomBy(factor, pointed, box, pointer) {
    const wanted = clamp(zoom() * factor, 1, MAX_ZOOM);
    const changes = { zoom: wanted > 1 ? short([wanted]) : "" };
    for (const plane of planes) {
      const still =
        plane === pointed ? fractionsAt(plane, box, pointer) : fractionsOf(point(), plane.axes);
      const moved = (middle, n) => clamp(still[n] + ((middle - still[n]) * zoom()) / wanted, 0, 1);
      changes[plane.name] = wanted > 1 ? short(middleOf(plane).map(moved)) : "";
    }
    Address.set(changes);
  }

  // By so many pixels, to the right and down.
  function pan(plane, [right, down]) {
    const [{ width, height }, [u, v]] = [placeOf(plane, boxOf(plane)), middleOf(plane)];
    const middle = [u - right / width, v + down / height].map((each) => clamp(each, 0, 1));
    Address.set({ [plane.name]: short(middle) });
  }

  // Both in widths of the window as it is.
  function adjustWindow(wider, higher) {
    const kind = kindIn(markedIn());
    const [low, high] = endsOf(kind);
    const width = clamp((high - low) * Math.exp(wider), NARROWEST_WINDOW, 1 / NARROWEST_WINDOW);
    const level = (low + high) / 2 + higher * (high - low);
    forgetTyping();
    Address.set({ [windowName(kind)]: short([level - width / 2, level + width / 2]) });
  }

  for (const plane of planes) {
    const { slider, section, axes } = plane;
    slider.addEventListener("input", () => {
      step(plane, slider.value - point()[axes.through]);
      mark(plane);
    });
    slider.addEventListener("focus", () => mark(plane));
    section.querySelector("button").addEventListener("click", () => enlarge(plane));
  }
  // While a bar is "typed", drawing leaves its fields alone, and a wrong end waits for the other.
  for (const bar of all("#legend .bar")) {
    const fields = all("input", bar);
    bar.addEventListener("focusin", () => mark(null, bar.dataset.column));
    bar.addEventListener("input", () => bar.classList.add("typed"));
    bar.addEventListener("change", () => {
      const kind = kindIn(bar.dataset.column);
      const [low, high] = usualWindow(kind);
      const ends = fields.map((field) =>
        Number(((field.valueAsNumber - low) / (high - low)).toFixed(6)),
      );
      byId("wrong-window").hidden = ends[0] < ends[1];
      if (!(ends[0] < ends[1])) return;
      bar.classList.remove("typed");
      Address.set({ [windowName(kind)]: ends });
    });
  }

  function forgetTyping() {
    for (const bar of all(".typed")) bar.classList.remove("typed");
    byId("wrong-window").hidden = true;
  }

  function enlarge(plane) {
    mark(plane);
    Address.set({ plane: enlarged() ? "" : plane.name });
  }

  return { moveTo, pointAt, step, zoomBy, pan, adjustWindow, forgetTyping, enlarge };
})();
