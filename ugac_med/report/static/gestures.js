// The mouse and the fingers on a picture.
"use strict";

(() => {
  const NOTCH_PIXELS = 40; // a wheel sends more at once, and a touchpad many small steps
  const TAP_PIXELS = 6;
  const WINDOW_PIXELS = 250; // of dragging, for the level to move by the window's width

  const placeOf = (event) => [event.clientX, event.clientY];
  const middleOf = ([a, b]) => [(a[0] + b[0]) / 2, (a[1] + b[1]) / 2];
  const between = (from, to) => [to[0] - from[0], to[1] - from[1]];
  const distance = (places) => Math.hypot(...between(...places));

  function toolOf(event) {
    if (event.button === 2) return "window";
    if (event.button === 1 || event.shiftKey) return "pan";
    return ["pan", "window"].find((tool) => tool === Address.get("tool")) ?? "point";
  }

  function listen(plane, { canvas, column }) {
    const picture = canvas.parentElement;
    const box = () => canvas.getBoundingClientRect();
    const pointers = new Map();
    let tool = null;
    let rolled = 0;

    picture.addEventListener("pointerdown", (event) => {
      if (event.button === 1) event.preventDefault(); // else it starts to scroll the page
      if (document.activeElement.matches("#legend input")) document.activeElement.blur();
      picture.setPointerCapture(event.pointerId); // a drag belongs to the picture where it began
      pointers.set(event.pointerId, placeOf(event));
      tool = pointers.size > 1 ? "pinch" : toolOf(event);
      Stage.mark(plane, column);
      // A finger may yet turn out to scroll the page, or to be the first of two.
      if (tool === "point" && event.pointerType === "touch") tool = "tap";
      if (tool === "point") Moves.pointAt(plane, box(), placeOf(event));
    });

    picture.addEventListener("pointermove", (event) => {
      if (!pointers.has(event.pointerId) || !Stage.scan) return;
      const before = [...pointers.values()];
      const [right, down] = between(pointers.get(event.pointerId), placeOf(event));
      if (tool === "tap" && Math.hypot(right, down) < TAP_PIXELS) return;
      if (tool === "tap" && (Math.abs(right) > Math.abs(down) || Address.get("zoom")))
        tool = "point";
      pointers.set(event.pointerId, placeOf(event));
      if (tool === "point") Moves.pointAt(plane, box(), placeOf(event));
      if (tool === "pan") Moves.pan(plane, [right, down]);
      if (tool === "window") Moves.adjustWindow(right / WINDOW_PIXELS, down / WINDOW_PIXELS);
      if (tool === "pinch" && pointers.size === 2) {
        const after = [...pointers.values()];
        Moves.zoomBy(distance(after) / distance(before) || 1, plane, box(), middleOf(before));
        Moves.pan(plane, between(middleOf(before), middleOf(after)));
      }
    });

    for (const type of ["pointerup", "pointercancel", "lostpointercapture"]) {
      picture.addEventListener(type, (event) => {
        const isTap = pointers.delete(event.pointerId) && type === "pointerup" && tool === "tap";
        if (isTap && Stage.scan) Moves.pointAt(plane, box(), placeOf(event));
      });
    }

    // A touchpad's pinch arrives as the wheel with Ctrl.
    function roll(event) {
      event.preventDefault();
      const inPixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL;
      const up = clamp(-event.deltaY / (inPixels ? NOTCH_PIXELS : 1), -1, 1);
      if (Stage.marked() !== plane) Stage.mark(plane);
      if (event.ctrlKey || event.metaKey)
        return Moves.zoomBy(1.3 ** up, plane, box(), placeOf(event));
      rolled = Math.sign(rolled) === Math.sign(up) ? rolled + up : up;
      const steps = Math.trunc(rolled);
      rolled -= steps;
      if (steps) Moves.step(plane, steps);
    }

    picture.addEventListener("wheel", roll, { passive: false });
    picture.addEventListener("dblclick", () => Moves.enlarge(plane));
    picture.addEventListener("contextmenu", (event) => event.preventDefault());
  }

  for (const plane of Stage.planes) for (const panel of plane.panels) listen(plane, panel);
})();
