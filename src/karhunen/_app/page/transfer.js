// Sending the user's files to the server, with their progress.

const toast = document.getElementById("transfer");
const [words, bar, close] = toast.children;
let sending = null;

export function tell(text, share) {
  [toast.hidden, words.textContent, bar.hidden] = [!text, text, share === undefined];
  bar.value = share ?? 0;
  close.textContent = bar.hidden ? "Close" : "Cancel";
}

close.onclick = () => {
  sending?.abort();
  tell("");
};

// Return [path, file] for a dropped file, or for all that a dropped folder holds.
async function filesIn(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((...ends) => entry.file(...ends))]];
  const [reader, found] = [entry.createReader(), []];
  for (let entries; (entries = await new Promise((...ends) => reader.readEntries(...ends))).length; ) {
    for (const each of entries) found.push(await filesIn(each));
  }
  return found.flat();
}

export async function dropped({ items }) {
  const files = [...items].filter(({ kind }) => kind === "file").map((item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    return entry?.isDirectory ? filesIn(entry) : [[file.name, file]];
  });
  return (await Promise.all(files)).flat();
}

// Send files as one batch. Return its number, or nothing if it failed or was cancelled.
export async function upload(files, { limit, tooLarge }) {
  const total = files.reduce((sum, [, file]) => sum + file.size, 0);
  if (total > limit) return tell(tooLarge);
  const [batch] = crypto.getRandomValues(new Uint32Array(1));
  let sent = 0;
  for (const [name, file] of files) {
    const request = (sending = new XMLHttpRequest()); // fetch tells nothing of an upload's progress.
    request.upload.onprogress = ({ loaded }) => tell(`Copying ${name}`, (sent + loaded) / (total || 1));
    request.open("PUT", `uploads/${batch}?name=${encodeURIComponent(name)}`);
    const { type } = await new Promise((ended) => {
      request.onload = request.onerror = request.onabort = ended;
      request.send(file);
    });
    if (request.status !== 204) return tell(type === "abort" ? "" : request.responseText || `${name} could not be copied.`);
    sent += file.size;
  }
  tell("");
  return files.length ? batch : undefined;
}
