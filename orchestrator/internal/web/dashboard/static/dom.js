// The only way that pages make elements. A string always becomes a text node, so nothing that a minion says can be markup.

/** @typedef {Record<string, string | number | boolean | undefined | ((event: never) => unknown)>} Attributes */

const handlers = ['onclick', 'oninput', 'onchange', 'onsubmit', 'onkeydown', 'onfocus'];

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element @param {Attributes} attributes @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (handlers.includes(name)) Reflect.set(element, name, value);
    else if (value !== false && value !== undefined) setAttribute(element, name, value === true ? '' : String(value));
  }
  for (const node of nodesOf(children)) element.append(node);
  return element;
}

/** @param {Element} element @param {string} name @param {string} value */
function setAttribute(element, name, value) {
  // The security policy refuses the attribute, and allows the property.
  if (name === 'style') /** @type {HTMLElement} */ (element).style.cssText = value;
  else element.setAttribute(name, value);
}

/** @param {Child} child @returns {Node[]} */
function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  if (child === false || child === null || child === undefined || child === '') return [];
  return [child instanceof Node ? child : document.createTextNode(String(child))];
}

/**
 * Gives an element these children. It keeps the elements that are there, by their data-key or
 * else in order, so that focus, selection and a click under way survive a live update.
 * @param {Element} parent @param {Child[]} children
 */
export function draw(parent, ...children) {
  const wanted = nodesOf(children);
  const identity = (/** @type {Node} */ node) => `${node.nodeName} ${node instanceof Element ? node.getAttribute('data-key') : ''}`;
  const spare = Map.groupBy(parent.childNodes, identity);
  const next = wanted.map((node) => {
    const old = spare.get(identity(node))?.shift();
    return old ? become(old, node) : node;
  });
  for (const node of [...spare.values()].flat()) {
    // Tab then goes on from near here, and not from the top.
    if (node.contains(document.activeElement)) /** @type {HTMLElement | null} */ (parent.closest('[tabindex]'))?.focus({ preventScroll: true });
    node.remove();
  }
  let at = parent.firstChild;
  for (const node of next) {
    if (node === at) at = at.nextSibling;
    else parent.insertBefore(node, at);
  }
}

/** @param {Node} old @param {Node} model */
function become(old, model) {
  if (old === model) return old;
  if (old instanceof Element && model instanceof Element) {
    for (const name of old.getAttributeNames()) {
      if (!model.hasAttribute(name) && name !== 'open') old.removeAttribute(name); // What the user has opened stays so.
    }
    for (const { name, value } of model.attributes) {
      if (old.getAttribute(name) !== value && name !== 'open') setAttribute(old, name, value);
    }
    for (const name of handlers) Reflect.set(old, name, Reflect.get(model, name));
    draw(old, [...model.childNodes]);
  } else if (old.nodeValue !== model.nodeValue) {
    old.nodeValue = model.nodeValue;
  }
  return old;
}
