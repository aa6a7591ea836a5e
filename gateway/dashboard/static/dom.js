// Builds elements and updates them in place. Text only ever becomes text nodes, never markup.

const SVG_TAGS = new Set(["svg", "path", "title"]);
const EVENTS = ["onclick", "oninput", "onchange", "onsubmit", "onclose"];
// Once a control has been used, its attributes no longer say what it shows.
const CONTROLLED = ["value", "checked"];

/** h("td.numeric", {title: "Load"}, 3). The attributes are optional, and children may nest or be null. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  element.controlled = {};
  for (const [name, value] of Object.entries(attributes)) {
    if (EVENTS.includes(name)) element[name] = value;
    else if (CONTROLLED.includes(name)) element[name] = element.controlled[name] = value;
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return element;
}

const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

/** Makes `current` look like `wanted`, keeping its nodes, and so the focus and whatever has been unfolded. */
export function patch(current, wanted) {
  if (current.nodeType === Node.TEXT_NODE) {
    if (current.data !== wanted.data) current.data = wanted.data;
    return;
  }
  for (const name of current.getAttributeNames()) {
    if (!wanted.hasAttribute(name) && name !== "open") current.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (current.getAttribute(name) !== value) current.setAttribute(name, value);
  }
  for (const name of EVENTS) current[name] = wanted[name];
  patchChildren(current, wanted);
  for (const [name, value] of Object.entries(wanted.controlled)) {
    if (current[name] !== value) current[name] = value;
  }
}

function patchChildren(current, wanted) {
  const spare = Map.groupBy(current.childNodes, keyOf);
  const children = [...wanted.childNodes].map((child) => {
    const kept = spare.get(keyOf(child))?.shift();
    if (kept) patch(kept, child);
    return kept ?? child;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = current.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else current.insertBefore(child, next);
  }
}
