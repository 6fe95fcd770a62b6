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

const copyButton = (words, text, status) => button(words, async () => {
  try {
    await navigator.clipboard.writeText(text());
    status.textContent = "Copied.";
  } catch {
    status.textContent = "The browser refused to copy.";
  }
});
