// Pages are trees of elements and strings. A string is always text: nothing here parses markup.

export const { h, Fragment } = preact;
export const { useEffect, useLayoutEffect, useRef, useState } = preactHooks;

/**
 * An element, as in `el("p.hint", { id: "note" }, "text")`.
 * @param {string} selector A tag, then its classes.
 * @param {Record<string, unknown> | null} props
 * @param {...Child} children
 * @returns {Child}
 */
export function el(selector, props = null, ...children) {
  const [tag = "div", ...classes] = selector.split(".");
  return h(tag, { class: classes.join(" ") || undefined, ...props }, ...children);
}

/** An element with no attributes. @param {string} selector @param {...Child} children */
export const box = (selector, ...children) => el(selector, null, ...children);

/** @param {...Child} children @returns {Child} */
export const all = (...children) => h(Fragment, null, ...children);

/**
 * A value that lives outside any component, and redraws those that `use` it.
 * @template T
 */
export class Shared {
  /** @type {Set<(value: T) => void>} */
  #watchers = new Set();

  /** @param {T} value */
  constructor(value) {
    this.value = value;
  }

  /** @param {T} value */
  set(value) {
    if (value === this.value) return;
    this.value = value;
    for (const watcher of this.#watchers) watcher(value);
  }

  /** Returns what ends the watching. @param {(value: T) => void} watcher */
  watch(watcher) {
    this.#watchers.add(watcher);
    return () => void this.#watchers.delete(watcher);
  }

  use() {
    const [, redraw] = useState({});
    useLayoutEffect(() => this.watch(() => redraw({})), []);
    return this.value;
  }
}
