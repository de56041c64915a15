// Makes elements. Strings only ever become text nodes and attribute values, never markup.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Record<string, string | number | undefined>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {string | Attributes} attributes A string is the class.
 * @param {Child[]} children
 */
function furnish(element, attributes, children) {
  for (const [name, value] of Object.entries(
    typeof attributes === "string" ? { class: attributes } : attributes,
  )) {
    if (value !== undefined && value !== "") element.setAttribute(name, String(value));
  }
  fill(element, children);
  return element;
}

/**
 * Replaces an element's content.
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, children) {
  element.replaceChildren();
  for (const child of children) if (child) element.append(child);
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string | Attributes} attributes
 * @param {Child[]} children
 */
export const html = (tag, attributes = "", ...children) =>
  furnish(document.createElement(tag), attributes, children);

/**
 * @template {keyof SVGElementTagNameMap} K
 * @param {K} tag
 * @param {string | Attributes} attributes
 * @param {Child[]} children
 */
export const svg = (tag, attributes = "", ...children) =>
  furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * @param {string | Attributes} attributes
 * @param {(event: MouseEvent) => void} press
 * @param {Child[]} children
 */
export function button(attributes, press, ...children) {
  const element = html("button", attributes, ...children);
  element.addEventListener("click", press);
  return element;
}

/**
 * A row of buttons of which one is pressed.
 * @template T
 * @param {string} label
 * @param {[value: T, text: Child][]} options
 * @param {(value: T) => void} choose
 */
export function choice(label, options, choose) {
  const buttons = options.map(([value, text]) => button("", () => choose(value), text));
  return {
    element: html("div", { class: "choice", role: "group", "aria-label": label }, ...buttons),
    /** @param {T} chosen */
    show: (chosen) => buttons.forEach((next, at) => (next.ariaPressed = String(options[at][0] === chosen))),
  };
}

/**
 * Sets a custom property. The page's policy forbids `style` attributes, but not this.
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Record<string, number>} properties
 */
export function sized(element, properties) {
  for (const [name, value] of Object.entries(properties))
    element.style.setProperty(`--${name}`, String(value));
  return element;
}

/**
 * The current theme's colours of these names, for a canvas.
 * @template {string} K
 * @param {K[]} names
 */
export function colours(names) {
  const probe = document.head.appendChild(html("meta"));
  const resolve = (/** @type {K} */ name) => {
    probe.style.color = `var(--${name})`;
    return [name, getComputedStyle(probe).color];
  };
  const found = /** @type {Record<K, string>} */ (Object.fromEntries(names.map(resolve)));
  probe.remove();
  return found;
}

/**
 * Clears a canvas to a size in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function blank(canvas, width, height) {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  canvas.style.width = `${width}px`;
  canvas.style.height = `${height}px`;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  return pen;
}
