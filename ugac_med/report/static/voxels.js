// Loads a scan's preview, as packing.py packed it, and paints slices of it.
// A point is a voxel's index [x, y, z] in the view, counted towards right, anterior and superior.
"use strict";

const Voxels = (() => {
  const GREYS = Array.from({ length: 256 }, (_, level) => [level, level, level]);
  const OVERLAY_OPACITY = 0.8;
  const AGAIN = "run ugac-med report on the output folder.";
  const NOWHERE = -1;
  const received = new Map();
  let loaded = new Map(); // the files of the scan in view

  // Of two affines, each as its first three rows.
  const product = (outer, inner) =>
    outer.map((row) =>
      [0, 1, 2, 3].map(
        (n) =>
          row[0] * inner[0][n] + row[1] * inner[1][n] + row[2] * inner[2][n] + (n === 3) * row[3],
      ),
    );
  const moved = (affine, [x, y, z]) => affine.map(([a, b, c, d]) => a * x + b * y + c * z + d);

  // A volume on a grid of its own, as it is seen from the view's.
  class Layer {
    constructor(column, packed, view) {
      const scale = DATA.scales[column.target][column.role];
      Object.assign(this, packed, column, { colours: scale?.colours ?? GREYS });
      [this.width, this.height, this.depth] = packed.sides;
      const toWorld = column.motion ? product(column.motion, view.to_world) : view.to_world;
      this.toIndex = product(packed.to_index, toWorld);
      this.isOnGrid = this.toIndex.flat().every((each) => Math.abs(each - Math.round(each)) < 1e-4);
      this.isAligned = column.motion !== null;
      if (scale) this.window = [scale.low, scale.high];
      const [low, high] = this.window;
      if (low >= high) this.window = [low, low + (Math.abs(low) || 1)];
    }

    // Of the voxel nearest to a place among its own. The code 0 is for no value.
    codeAt(x, y, z) {
      const { width, height, depth } = this;
      const i = Math.round(x);
      const j = Math.round(y);
      const k = Math.round(z);
      const isInside = i >= 0 && j >= 0 && k >= 0 && i < width && j < height && k < depth;
      return isInside ? this.codes[i + width * (j + height * k)] : 0;
    }

    labelAt(point) {
      return this.labels?.[this.codeAt(...moved(this.toIndex, point))];
    }

    // Between those of the eight voxels around a place that have a value.
    blend(levelOf, x, y, z) {
      let level = 0;
      let shares = 0;
      for (let corner = 0; corner < 8; corner++) {
        const i = Math.floor(x) + (corner & 1);
        const j = Math.floor(y) + ((corner >> 1) & 1);
        const k = Math.floor(z) + (corner >> 2);
        const code = this.codeAt(i, j, k);
        const share = code && (1 - Math.abs(x - i)) * (1 - Math.abs(y - j)) * (1 - Math.abs(z - k));
        level += share * levelOf[code];
        shares += share;
      }
      return level / shares;
    }

    // A slice of the view as levels from 0 to 255, top row first.
    levels({ across, up, through }, index, [width, height], [low, high]) {
      const levelOf = Float32Array.from(
        this.values,
        (value) => 255 * clamp((value - low) / (high - low), 0, 1),
      );
      const [dx, dy, dz] = this.toIndex.map((row) => row[across]);
      const levels = new Int16Array(width * height);
      const start = [0, 0, 0];
      for (let row = 0, pixel = 0; row < height; row++) {
        [start[up], start[through]] = [height - 1 - row, index];
        let [x, y, z] = moved(this.toIndex, start);
        for (let column = 0; column < width; column++, x += dx, y += dy, z += dz) {
          const code = this.codeAt(x, y, z);
          if (!code) levels[pixel++] = NOWHERE;
          else
            levels[pixel++] = 0.5 + (this.isOnGrid ? levelOf[code] : this.blend(levelOf, x, y, z));
        }
      }
      return levels;
    }
  }

  // One pixel for each voxel of the view. Each of `shown` and `overlay` is { layer, window }.
  // The overlay is the more opaque the higher it is.
  function paint(canvas, view, axes, index, shown, overlay) {
    const size = [view.sides[axes.across], view.sides[axes.up]];
    const levels = shown.layer.levels(axes, index, size, shown.window);
    const above = overlay?.layer.levels(axes, index, size, overlay.window);
    const image = new ImageData(...size);
    const { data } = image;
    for (let pixel = 0; pixel < levels.length; pixel++) {
      const colour = levels[pixel] === NOWHERE ? GREYS[0] : shown.layer.colours[levels[pixel]];
      const tint = above ? overlay.layer.colours[above[pixel]] : colour;
      const opacity = above ? OVERLAY_OPACITY * Math.min(1, (1.5 * above[pixel]) / 255) : 0;
      for (let channel = 0; channel < 3; channel++) {
        data[4 * pixel + channel] = (1 - opacity) * colour[channel] + opacity * tint[channel];
      }
      data[4 * pixel + 3] = 255;
    }
    [canvas.width, canvas.height] = size;
    canvas.getContext("2d").putImageData(image, 0, 0);
  }

  async function unpack({ codes: text, sides: [width, height] }) {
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

  // The view of a row, or with a role one of its volumes. Fails with a sentence.
  async function loadFile(id, role) {
    const [key, stamp] = id.split("-");
    const name = role ? `${key}-${role}` : key;
    const path = `${DATA.assets}/scans/${name}.js`;
    if (!(await attach(make("script", { src: path })))) {
      throw new Error(`${path} is missing. Copy ${DATA.assets} along with the page, or ${AGAIN}`);
    }
    const content = received.get(name);
    received.delete(name);
    if (!content?.stamp?.startsWith(stamp)) {
      throw new Error(`${path} is damaged, or newer than this page. Reload the page, or ${AGAIN}`);
    }
    const damaged = () => Promise.reject(new Error(`${path} is damaged. Remove it, and ${AGAIN}`));
    return role ? { ...content, codes: await unpack(content).catch(damaged) } : content;
  }

  // One file after another, so that none is loaded for a scan that the reader has left.
  async function load(id, columns, isWanted) {
    const [files, layers] = [new Map(), {}];
    const get = async (...file) => {
      files.set(String(file), loaded.get(String(file)) ?? (await loadFile(...file)));
      return files.get(String(file));
    };
    const view = await get(id);
    for (const column of columns) {
      if (!isWanted()) return null;
      layers[column.kind] = new Layer(column, await get(column.id, column.role), view);
    }
    loaded = files;
    return { ...view, layers };
  }

  // A page opened from disk cannot ask whether a file is there. It can only try to load it.
  const exists = (href) => attach(make("link", { rel: "preload", as: "script", href }));

  return { load, exists, moved, paint, receive: (name, content) => received.set(name, content) };
})();
