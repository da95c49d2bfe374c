// Loads a scan's preview, as packing.py packed it, and paints slices of it.
// A point is a voxel's index [x, y, z], counted towards right, anterior and superior.
"use strict";

const Voxels = (() => {
  const GREYS = Array.from({ length: 256 }, (_, level) => [level, level, level]);
  const OVERLAY_OPACITY = 0.8;
  const received = new Map();

  // The place in a rising list of the number that is nearest to `index`.
  function nearest(kept, index) {
    const after = kept.findIndex((each) => each >= index);
    if (after < 0) return kept.length - 1;
    return after > 0 && index - kept[after - 1] <= kept[after] - index ? after - 1 : after;
  }

  // For each voxel of an axis: the kept ones on its two sides, and its share of the second.
  function neighbours(kept, side) {
    let first = 0;
    return Array.from({ length: side }, (_, index) => {
      while (kept[first + 1] <= index) first++;
      const second = Math.min(first + 1, kept.length - 1);
      return [
        first,
        second,
        clamp((index - kept[first]) / (kept[second] - kept[first] || 1), 0, 1),
      ];
    });
  }

  class Layer {
    constructor(packed, codes, sides, scale) {
      Object.assign(this, packed, { codes, sides, colours: scale?.colours ?? GREYS });
      if (scale) this.window = [scale.low, scale.high];
      if (this.window[0] >= this.window[1]) this.window[1] += Math.abs(this.window[0]) || 1;
      this.strides = [1, this.kept[0].length, this.kept[0].length * this.kept[1].length];
      this.neighbours = this.kept.map((kept, axis) => neighbours(kept, sides[axis]));
    }

    // Empty unless it holds the value of that very voxel.
    labelAt(point) {
      const places = point.map((index, axis) => this.kept[axis].indexOf(index));
      if (!this.labels || places.includes(-1)) return "";
      const offset = places.reduce((sum, place, axis) => sum + place * this.strides[axis], 0);
      return this.labels[this.codes[offset]];
    }

    // A slice as levels from 0 to 255, top row first. Rows that were left out are interpolated.
    levels({ across, up, through }, index, [low, high]) {
      const levelOf = Float32Array.from(this.values, (value, code) =>
        code ? 255 * clamp((value - low) / (high - low), 0, 1) : 0,
      );
      const { codes, strides } = this;
      const start = nearest(this.kept[through], index) * strides[through];
      const columns = this.neighbours[across];
      const line = new Float32Array(this.kept[across].length);
      const levels = new Uint8ClampedArray(this.sides[across] * this.sides[up]);
      let pixel = 0;
      for (const [first, second, share] of [...this.neighbours[up]].reverse()) {
        const [lower, upper] = [start + first * strides[up], start + second * strides[up]];
        for (let n = 0, step = 0; n < line.length; n++, step += strides[across]) {
          line[n] =
            (1 - share) * levelOf[codes[lower + step]] + share * levelOf[codes[upper + step]];
        }
        for (const column of columns) {
          levels[pixel++] = (1 - column[2]) * line[column[0]] + column[2] * line[column[1]];
        }
      }
      return levels;
    }
  }

  // One pixel for each voxel of the file. Each of `shown` and `overlay` is { layer, window }.
  // The overlay is the more opaque the higher it is.
  function paint(canvas, axes, index, shown, overlay) {
    const { sides, colours } = shown.layer;
    const levels = shown.layer.levels(axes, index, shown.window);
    const above = overlay?.layer.levels(axes, index, overlay.window);
    const image = new ImageData(
      (canvas.width = sides[axes.across]),
      (canvas.height = sides[axes.up]),
    );
    const { data } = image;
    for (let pixel = 0; pixel < levels.length; pixel++) {
      const colour = colours[levels[pixel]];
      const tint = above ? overlay.layer.colours[above[pixel]] : colour;
      const opacity = above ? OVERLAY_OPACITY * Math.min(1, (1.5 * above[pixel]) / 255) : 0;
      for (let channel = 0; channel < 3; channel++) {
        data[4 * pixel + channel] = (1 - opacity) * colour[channel] + opacity * tint[channel];
      }
      data[4 * pixel + 3] = 255;
    }
    canvas.getContext("2d").putImageData(image, 0, 0);
  }

  async function unpack({ codes: text, kept: [{ length: width }, { length: height }] }) {
    const binary = atob(text);
    const bytes = new Uint8Array(binary.length);
    for (let n = 0; n < bytes.length; n++) bytes[n] = binary.charCodeAt(n);
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    const codes = new Uint8Array(await new Response(stream).arrayBuffer());
    for (let start = 0; start < codes.length; start += width) {
      const hasAbove = (start / width) % height > 0;
      for (let n = start, left = 0, corner = 0; n < start + width; n++) {
        const above = hasAbove ? codes[n - width] : 0;
        const between = clamp(corner, Math.min(left, above), Math.max(left, above));
        left = codes[n] = (codes[n] + left + above - between) & 255;
        corner = above;
      }
    }
    return codes;
  }

  const attach = (element) =>
    new Promise((resolve) => {
      element.onload = () => resolve(true);
      element.onerror = () => resolve(false);
      document.head.append(element);
    }).finally(() => element.remove());

  // Fails with a sentence. `isWanted` spares the work for a scan that the reader has left.
  async function load(id, isWanted) {
    const [key, stamp] = id.split("-");
    const path = `${DATA.assets}/scans/${key}.js`;
    const again = "run ugac-med report on the output folder.";
    if (!(await attach(make("script", { src: path })))) {
      throw new Error(`${path} is missing. Copy ${DATA.assets} along with the page, or ${again}`);
    }
    const scan = received.get(key);
    received.delete(key);
    if (!isWanted()) return null;
    if (!scan?.stamp?.startsWith(stamp)) {
      throw new Error(`${path} is damaged, or newer than this page. Reload the page, or ${again}`);
    }
    const layers = Object.entries(scan.layers).map(async ([kind, packed]) => [
      kind,
      new Layer(packed, await unpack(packed), scan.sides, DATA.scales[kind]),
    ]);
    const damaged = () => Promise.reject(new Error(`${path} is damaged. Remove it, and ${again}`));
    return { ...scan, layers: Object.fromEntries(await Promise.all(layers).catch(damaged)) };
  }

  // A page opened from disk cannot ask whether a file is there. It can only try to load it.
  const exists = (href) => attach(make("link", { rel: "preload", as: "script", href }));

  return { load, exists, nearest, paint, receive: (key, scan) => received.set(key, scan) };
})();
