// Builds and updates elements. Strings only ever become text nodes, so no card, request or answer can be markup.

const HANDLERS = [
  "onclick",
  "onsubmit",
  "oninput",
  "onchange",
  "onkeydown",
  "onpointermove",
  "onpointerleave",
  "onblur",
];

/** h("a.quiet", { href }, "text", [more, null]). The attributes may be left out. */
export function h(selector, ...rest) {
  return build((tag) => document.createElement(tag), selector, rest);
}

export function svg(selector, ...rest) {
  return build((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag), selector, rest);
}

/** Makes an element's content equal to `children`, changing only what differs, so focus, typing and selection stay. */
export function show(element, ...children) {
  const old = [...element.childNodes];
  const keyed = new Map(old.filter(keyOf).map((node) => [keyOf(node), node]));
  const unkeyed = old.filter((node) => !keyOf(node));
  const wanted = nodes(children).map((node) => {
    const match = keyOf(node) ? keyed.get(keyOf(node)) : unkeyed.shift();
    return match?.nodeName === node.nodeName ? update(match, node) : node;
  });
  const kept = new Set(wanted);
  for (const node of old) if (!kept.has(node)) node.remove();
  let place = element.firstChild;
  for (const node of wanted) {
    if (node === place) place = place.nextSibling;
    else element.insertBefore(node, place);
  }
}

function update(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  if (old === fresh || old.hasAttribute("data-keep")) return old;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (name === "style") old.style.cssText = fresh.style.cssText;
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = fresh[name];
  show(old, [...fresh.childNodes]);
  return old;
}

function build(create, selector, rest) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(element.style, value);
    else if (HANDLERS.includes(name)) element[name] = value;
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  for (const node of nodes(rest)) element.append(node);
  return element;
}

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : document.createTextNode(child)));
}

function keyOf(node) {
  return node.dataset?.key;
}
