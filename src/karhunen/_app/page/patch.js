// Makes a part of the page like its new version, and keeps what is the reader's own: the focus,
// what is being typed, what is scrolled or unfolded, and a report that is being explored.

const READERS_OWN = new Set(["open", "hidden", "src", "aria-current", "data-typed"]);
const kind = (node) => `${node.nodeName}#${node.id ?? ""}`;

export function patch(old, fresh) {
  if (old.nodeName === "OUTPUT") return; // What the script has told the reader.
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (READERS_OWN.has(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const value = fresh.value;
  const spare = Map.groupBy(old.childNodes, kind);
  const pairs = [...fresh.childNodes].map((node) => [spare.get(kind(node))?.shift(), node]);
  for (const nodes of spare.values()) nodes.forEach((node) => node.remove());
  // An element that is moved would lose its focus, and a frame its page; so only text is moved.
  let next = old.firstChild;
  for (const [match, node] of pairs) {
    while (match?.nodeType === Node.ELEMENT_NODE && next !== match && next.nodeType === Node.TEXT_NODE) {
      const passed = next;
      next = next.nextSibling;
      passed.remove();
    }
    if (match) patch(match, node);
    if (match === next) next = next.nextSibling;
    else old.insertBefore(match ?? node, next);
  }
  const isSettled = old.matches(":is(input, select):not([data-typed], [aria-busy=true] select)");
  if (isSettled && old.value !== value) old.value = value;
}
