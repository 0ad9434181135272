// Builds elements. A string always becomes a text node; nothing on the page is parsed as HTML.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

// Control characters, and those that reorder the text around them.
const UNSAFE = /[\p{Cc}\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/gu;

/** @param {string} text */
function spellOut(text) {
  return text.replace(UNSAFE, (character) =>
    "\n\t".includes(character) ? character : `\\u{${character.charCodeAt(0).toString(16)}}`,
  );
}

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Attributes} attributes A name that starts with `--` is a CSS property.
 * @param {Child[]} children
 */
function furnish(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined || value === false) continue;
    if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else element.setAttribute(name, spellOut(String(value)));
  }
  for (const child of children) {
    if (child) element.append(typeof child === "string" ? spellOut(child) : child);
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 */
export function html(tag, attributes = {}, ...children) {
  return furnish(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 */
export function svg(tag, attributes = {}, ...children) {
  return furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @param {Attributes} attributes
 * @param {() => void} action
 * @param {...Child} children
 */
export function button(attributes, action, ...children) {
  const element = html("button", { type: "button", ...attributes }, ...children);
  element.addEventListener("click", action);
  return element;
}

/**
 * What tells a control from the others, whatever row it has moved to.
 * @param {Element} control
 */
function identity(control) {
  const name = ["data-key", "aria-label"].map((attribute) => control.getAttribute(attribute));
  return name.find(Boolean) ?? control.textContent;
}

/**
 * Replaces an element's children if they differ, and keeps the focus on the same control.
 * @param {Element} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  const fresh = [...html("div", {}, ...children).childNodes];
  const old = parent.childNodes;
  if (fresh.length === old.length && fresh.every((node, at) => node.isEqualNode(old[at]))) return;
  const focused = document.activeElement;
  if (!focused || !parent.contains(focused)) return parent.replaceChildren(...fresh);
  const twins = () =>
    [...parent.querySelectorAll(focused.tagName)].filter(
      (control) => identity(control) === identity(focused),
    );
  const at = twins().indexOf(focused);
  parent.replaceChildren(...fresh);
  const successor = twins()[at];
  if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
}
