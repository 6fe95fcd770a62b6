// What every part of the page builds with.

const json = (id) => JSON.parse(document.getElementById(id).textContent);
const counted = (count) => count.toLocaleString("en");
const folded = (text) => text.normalize().toLowerCase();

// Strings given to append become text nodes, so a label is never read as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const button = (words, onclick) => element("button", { type: "button", onclick }, words);
const save = (download, href) => element("a", { download, href }).click();
const saveText = (name, type, ...parts) => save(name, URL.createObjectURL(new Blob(parts, { type })));

const decoded = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer;

// `content` gives the text to copy under each of its types, and what to say of it.
const copyButton = (words, content, status) => button(words, async () => {
  const { said = "Copied.", ...texts } = content();
  const blobs = Object.entries(texts).map(([type, text]) => [type, new Blob([text], { type })]);
  try {
    await navigator.clipboard.write([new ClipboardItem(Object.fromEntries(blobs))]);
    status.textContent = said;
  } catch {
    status.textContent = "The browser refused to copy.";
  }
});

// The navigation marks the section that is being read, and opens a table that it leads to.
const links = [...document.querySelectorAll("nav a")];
const targetOf = (link) => document.getElementById(link.hash.slice(1));
for (const link of links) link.addEventListener("click", () => (targetOf(link).open = true));

function markSection() {
  const sections = links.filter((link) => link.className !== "minor" && link.hash !== "#attention");
  const current = sections.findLast((link) => targetOf(link).getBoundingClientRect().top < innerHeight / 3) ?? links[0];
  if (current.ariaCurrent) return;
  for (const link of links) link.ariaCurrent = link === current ? "true" : null;
  const bar = current.parentElement;
  bar.scrollLeft = current.offsetLeft + (current.offsetWidth - bar.clientWidth) / 2;
}
addEventListener("scroll", markSection, { passive: true });
markSection();
