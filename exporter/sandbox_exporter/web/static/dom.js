// Building and updating the document. Names come from sandboxes, so strings only ever become text nodes.

export const $ = (selector) => document.querySelector(selector);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "share")
      node.style.setProperty("--share", value); // the policy forbids a style attribute
    else if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter(Boolean));
  return node;
}

export const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function patch(node, wanted) {
  if (node.isEqualNode(wanted)) return;
  if (node.nodeName !== wanted.nodeName) return node.replaceWith(wanted);
  if (node.nodeType === Node.TEXT_NODE) {
    node.data = wanted.data;
    return;
  }
  for (const name of node.getAttributeNames()) if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of wanted.attributes) {
    if (name === "style") node.style.cssText = wanted.style.cssText;
    else if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  show(node, [...wanted.childNodes]);
}

// Changes only what differs, so that focus and selected text outlast each second. Children are matched by their
// `data-key`, or else by position.
export function show(parent, ...content) {
  const keyOf = (node, position) => node.dataset?.key ?? position;
  const wanted = content
    .flat()
    .filter(Boolean)
    .map((each) => (each instanceof Node ? each : new Text(each)));
  const keys = wanted.map(keyOf);
  const present = new Map([...parent.childNodes].map((node, position) => [keyOf(node, position), node]));
  for (const [key, node] of present) if (!keys.includes(key)) node.remove();
  wanted.forEach((node, position) => {
    const old = present.get(keys[position]);
    const here = parent.childNodes[position] ?? null;
    if (old !== here) parent.insertBefore(old ?? node, here);
    if (old) patch(old, node);
  });
}
