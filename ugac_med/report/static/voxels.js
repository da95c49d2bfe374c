// Loads a scan's preview, as atlas.py packed it, and paints slices of it.
// A point is [x, y, z] in fractions of the extent, towards right, anterior and superior.
"use strict";

const Voxels = (() => {
  const GREY = Array.from({ length: 3 * 256 }, (_, index) => Math.floor(index / 3));
  const OVERLAY_OPACITY = 0.8;
  const received = new Map();

  const indexOf = (fraction, side) => Math.max(0, Math.min(side - 1, Math.floor(fraction * side)));

  class Layer {
    // Without a scale of the batch, the codes are shown as they are.
    constructor({ low, high, power, sides }, codes, scale) {
      this.sides = sides;
      this.codes = codes;
      this.strides = [1, sides[0], sides[0] * sides[1]];
      this.values = Array.from({ length: 256 }, (_, n) => low + (high - low) * (n / 255) ** power);
      this.colours = scale ? scale.colours : GREY;
      this.levels = this.values.map((value, code) => {
        if (!scale) return code;
        const fraction = (value - scale.low) / (scale.high - scale.low);
        return Math.round(255 * Math.max(0, Math.min(1, fraction)));
      });
    }

    offsetOf(point, axis) {
      return indexOf(point[axis], this.sides[axis]) * this.strides[axis];
    }

    valueAt(point) {
      const offset = this.offsetOf(point, 0) + this.offsetOf(point, 1) + this.offsetOf(point, 2);
      return this.values[this.codes[offset]];
    }

    // One pixel for each voxel; the canvas's style gives it its true proportions.
    // An overlay must have the same sides, and is the more opaque the higher it is.
    paint(canvas, { across, up, through }, point, overlay) {
      const width = (canvas.width = this.sides[across]);
      const height = (canvas.height = this.sides[up]);
      const image = new ImageData(width, height);
      const start = this.offsetOf(point, through);
      for (let row = 0, pixel = 0; row < height; row++) {
        let voxel = start + (height - 1 - row) * this.strides[up];
        for (let column = 0; column < width; column++, pixel += 4, voxel += this.strides[across]) {
          const level = this.levels[this.codes[voxel]];
          const above = overlay ? overlay.levels[overlay.codes[voxel]] : 0;
          const opacity = OVERLAY_OPACITY * Math.min(1, (1.5 * above) / 255);
          for (let channel = 0; channel < 3; channel++) {
            const tint = overlay ? opacity * overlay.colours[3 * above + channel] : 0;
            image.data[pixel + channel] = (1 - opacity) * this.colours[3 * level + channel] + tint;
          }
          image.data[pixel + 3] = 255;
        }
      }
      canvas.getContext("2d").putImageData(image, 0, 0);
    }
  }

  const loaded = (element) =>
    new Promise((resolve, reject) => {
      element.onload = resolve;
      element.onerror = reject;
    });

  async function unpack({ atlas, sides: [width, height, depth] }) {
    const image = Object.assign(new Image(), { src: atlas });
    await loaded(image);
    const canvas = document.createElement("canvas");
    [canvas.width, canvas.height] = [image.width, image.height];
    const context = canvas.getContext("2d", { willReadFrequently: true });
    context.drawImage(image, 0, 0);
    const columns = image.width / width;
    const codes = new Uint8Array(width * height * depth);
    for (let z = 0, voxel = 0; z < depth; z++) {
      const [left, top] = [(z % columns) * width, Math.floor(z / columns) * height];
      const { data } = context.getImageData(left, top, width, height);
      for (let pixel = 0; pixel < data.length; pixel += 4) codes[voxel++] = data[pixel];
    }
    return codes;
  }

  async function load(key, scales) {
    const script = document.createElement("script");
    script.src = `${document.body.dataset.assets}/scans/${key}.js`;
    document.head.append(script);
    await loaded(script).finally(() => script.remove());
    const scan = received.get(key);
    received.delete(key);
    const layers = Object.entries(scan.layers).map(async ([kind, packed]) => [
      kind,
      new Layer(packed, await unpack(packed), scales[kind]),
    ]);
    return { ...scan, layers: Object.fromEntries(await Promise.all(layers)) };
  }

  return { load, indexOf, receive: (key, scan) => received.set(key, scan) };
})();
