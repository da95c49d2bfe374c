// What the other scripts share: the page's data, and the view, which lives in the address.
"use strict";

const DATA = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const all = (selector, parent = document) => [...parent.querySelectorAll(selector)];
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const press = (button, on) => button.setAttribute("aria-pressed", Boolean(on));
const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

// Named texts after the #. A default is left out, so "" is the default of each.
const Address = (() => {
  const PAUSE_MS = 150; // browsers refuse a page that rewrites its address much more often
  const listeners = [];
  let view = new URLSearchParams();
  let pause = null;

  const textOf = (params) => `#${String(params).replaceAll("%2C", ",")}`;

  function changed(changes) {
    const params = new URLSearchParams(view);
    for (const [name, value] of Object.entries(changes)) {
      if (String(value ?? "")) params.set(name, value);
      else params.delete(name);
    }
    return params;
  }

  function write() {
    if (textOf(view) !== (location.hash || "#")) history.replaceState(null, "", textOf(view));
  }

  function read() {
    clearTimeout(pause);
    pause = null;
    const text = location.hash.slice(1);
    // A key alone names a scan too.
    view = new URLSearchParams(text && !text.includes("=") ? `scan=${text}` : text);
    for (const listener of listeners) listener();
  }

  // Changes the view in place: Back skips it.
  function set(changes) {
    view = changed(changes);
    for (const listener of listeners) listener();
    if (pause === null) write();
    pause ??= setTimeout(() => {
      pause = null;
      write();
    }, PAUSE_MS);
  }

  // Goes to another view: Back returns to this one.
  function go(changes) {
    write();
    history.pushState(null, "", textOf(changed(changes)));
    read();
  }

  // A list of so many numbers, or null.
  function numbers(name, count) {
    const found = (view.get(name) ?? "").split(",").map(parseFloat);
    return found.length === count && found.every(Number.isFinite) ? found : null;
  }

  // For a link to another view: a plain click stays in this page, and a new tab gets the address.
  function follow(event, changes) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
  }

  addEventListener("popstate", read);
  return {
    get: (name) => view.get(name) ?? "",
    link: (changes) => textOf(changed(changes)),
    onChange: (listener) => listeners.push(listener),
    start: read,
    set,
    go,
    numbers,
    follow,
  };
})();

function paintBar(canvas, colours) {
  [canvas.width, canvas.height] = [colours.length, 1];
  const bytes = Uint8ClampedArray.from(colours.flatMap((colour) => [...colour, 255]));
  canvas.getContext("2d").putImageData(new ImageData(bytes, colours.length), 0, 0);
}

for (const button of all(".help")) button.addEventListener("click", () => byId("help").showModal());
make("img", { src: `${DATA.assets}/present.png` }).addEventListener("error", () => {
  byId("no-folder").hidden = false;
  document.body.classList.add("no-pictures");
});
