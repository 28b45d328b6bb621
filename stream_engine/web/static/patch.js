// Updates elements in place, so that new data takes nothing from the user: not a click that has
// begun, the focus, selected text or the scroll position.

const HANDLERS = ["onclick", "onchange", "onpointerenter"];

/** Makes the parent's children like these. A `data-id` tells which of a list's elements is which. */
function patch(parent, ...children) {
  const spare = Map.groupBy(parent.childNodes, likeness);
  const nodes = present(children).map((child) => {
    const wanted = child instanceof Node ? child : new Text(child), old = spare.get(likeness(wanted))?.shift();
    return old ? update(old, wanted) : wanted;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    // A node that is moved loses the focus, so the others move around it.
    if (node === next || (node.parentNode === parent && isInUse(node))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

const likeness = (node) => `${node.nodeName} ${node.dataset?.id ?? node.classList?.[0] ?? ""}`;

function isInUse(node) {
  return node.contains(document.activeElement) || node.contains(getSelection().anchorNode);
}

function update(old, wanted) {
  if (old instanceof Text) return updateText(old, wanted.data);
  for (const name of old.getAttributeNames()) if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of wanted.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name of HANDLERS) old[name] = wanted[name];
  patch(old, ...wanted.childNodes);
  return old;
}

/** Only the part that differs is replaced, which keeps a selection of the rest. */
function updateText(node, text) {
  const { data } = node, shortest = Math.min(data.length, text.length);
  let head = 0, tail = 0;
  while (head < shortest && data[head] === text[head]) head++;
  while (head + tail < shortest && data.at(-1 - tail) === text.at(-1 - tail)) tail++;
  if (data !== text) node.replaceData(head, data.length - head - tail, text.slice(head, text.length - tail));
  return node;
}
