// The server holds the state and draws the page. This sends it what the user does, and shows the answer.

import { patch } from "./patch.js";
import { dropped, tell, upload } from "./transfer.js";

const byId = (id) => document.getElementById(id);
const root = byId("root");
const GONE = "karhunen is not running any more. Start it again to go on.";
let queue = Promise.resolve();
let unanswered = 0;

function show(page) {
  const fresh = new DOMParser().parseFromString(page, "text/html").getElementById("root");
  // While a change is on its way, an older page would undo it in the form.
  if (unanswered || !fresh || Number(fresh.dataset.version) < Number(root.dataset.version)) return;
  patch(root, fresh);
  showPane();
}

function showPane() {
  const name = byId(`pane-${location.hash.slice(1)}`) ? location.hash.slice(1) : "table";
  for (const pane of root.querySelectorAll(".pane")) pane.hidden = pane.id !== `pane-${name}`;
  for (const tab of root.querySelectorAll("nav a")) tab.ariaCurrent = tab.id === `to-${name}` ? "page" : null;
  for (const clock of root.querySelectorAll("time")) {
    clock.textContent = `${Math.max(Math.round(Date.now() / 1000 - clock.dataset.since), 0)} s`;
  }
  const frame = root.querySelector(".pane:not([hidden]) iframe:not([src])");
  if (frame) Object.assign(frame, { onload: () => adopt(frame), src: frame.dataset.source });
}

// Make a report part of the page: it gets buttons where it would name flags or show a command.
function adopt(frame) {
  const report = frame.contentDocument;
  const offer = (className, textContent, changes) => Object.assign(report.createElement("button"), {
    className, textContent, onclick: () => act({ action: "answer", run: frame.dataset.run, changes }),
  });
  const rewordings = new Map(Object.entries(JSON.parse(frame.dataset.rewordings)));
  for (const item of report.querySelectorAll("main li")) {
    const { text, answers } = rewordings.get(item.textContent) ?? {};
    const remedies = answers?.filter(({ changes }) => changes.length);
    if (text) item.replaceChildren(text, ...remedies.map(({ words, changes }) => offer("remedy", `Run with ${words}`, changes)));
  }
  report.addEventListener("offer-set-aside", (event) => {
    const { names, tools } = event.detail;
    const values = names.some((name) => /,|^\s|\s$/.test(name)) ? names : [names.join(",")];
    const words = `Set ${names.length > 1 ? "these rows" : "this row"} aside and run again`;
    tools.prepend(offer("offer", words, [["supplementary-rows", values]]));
    event.preventDefault();
  });
  listen(frame.contentWindow);
  report.documentElement.classList.add("embedded");
}

async function send(request) {
  try {
    const answer = await fetch("act", { method: "POST", body: JSON.stringify(request) });
    if (answer.ok) return await answer.json();
    tell("That did not work. Your files and runs are safe.");
  } catch {
    tell(GONE);
  }
  return {};
}

function follow({ page, pane }) {
  if (page) show(page);
  if (pane) location.hash = pane;
  if (document.activeElement === document.body) root.querySelector(".pane:not([hidden])")?.focus();
}

// Actions reach the server in the order in which they were done.
function act(request) {
  unanswered++;
  queue = queue.then(async () => {
    const answer = await send(request);
    unanswered--;
    follow(answer);
  });
}

// One that waits for a worker must not hold up the others, of which one may cancel it.
async function actAtLength(request) {
  await queue;
  const answer = await send(request);
  follow(answer);
  return answer;
}

async function take(files, request) {
  const batch = await upload(files, root.dataset);
  if (batch !== undefined) actAtLength({ ...request, action: "add", batch });
}

function commit(control) {
  const field = control.closest("[data-field]");
  delete control.dataset.typed;
  if (field) act({ ...JSON.parse(field.dataset.field), values: [...field.querySelectorAll("input, select")].map(({ value }) => value) });
  if (control.dataset.role) act({ ...JSON.parse(control.dataset.role), flags: JSON.parse(control.value) });
}

const CLICKS = {
  do: (text) => (JSON.parse(text).action === "demo" ? actAtLength : act)(JSON.parse(text)),
  choose(text) {
    const chooser = byId("chooser");
    chooser.value = "";
    chooser.onchange = () => take([...chooser.files].map((file) => [file.name, file]), JSON.parse(text));
    chooser.click();
  },
  async download(href, button) {
    const { isMade } = await actAtLength(JSON.parse(button.dataset.make));
    if (isMade) Object.assign(document.createElement("a"), { href, download: "" }).click();
  },
  remove(_, button) {
    button.parentElement.querySelector("input").value = "";
    button.closest(".field").querySelector("[id]:is(input, select)").focus();
    commit(button);
  },
  show(id) {
    const field = byId(id);
    field?.closest("details")?.setAttribute("open", "");
    field?.focus();
  },
  async copy(id, button) {
    const copying = navigator.clipboard.writeText(byId(id).textContent);
    button.nextElementSibling.textContent = await copying.then(() => "Copied.", () => "The browser refused to copy.");
  },
};

root.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  for (const [name, value] of Object.entries(button?.dataset ?? {})) CLICKS[name]?.(value, button);
});
root.addEventListener("input", ({ target }) => {
  if (target.type === "search") commit(target);
  else if (target.matches("input")) target.dataset.typed = "";
});
root.addEventListener("change", ({ target }) => commit(target));
root.addEventListener("focusout", ({ target }) => "typed" in target.dataset && commit(target));
addEventListener("beforeunload", () => root.querySelectorAll("[data-typed]").forEach(commit));
addEventListener("hashchange", () => {
  showPane();
  root.querySelector("nav [aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  if (!root.querySelector("aside:focus-within, nav:focus-within")) root.querySelector(".pane:not([hidden])")?.focus();
});

// A report has a window of its own, which must take keys and dropped files too.
function listen(view) {
  view.addEventListener("keydown", (event) => {
    const { key, ctrlKey, metaKey, target } = event;
    // In a closed list these keys would pick, and so add, whatever comes next.
    if ("adds" in target.dataset && /^(Arrow(Up|Down)|\S)$/.test(key) && !ctrlKey && !metaKey && target.showPicker) {
      event.preventDefault();
      target.showPicker();
    }
    if (key !== "Enter" || !(ctrlKey || metaKey)) return;
    if ("typed" in target.dataset) commit(target);
    byId("run")?.click();
  });
  for (const name of ["dragover", "dragleave", "drop"]) {
    view.addEventListener(name, async (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dropping", name === "dragover");
      if (name === "drop") take(await dropped(event.dataTransfer), {});
    });
  }
}

// A browser allows one server few connections, so a hidden tab holds none open.
async function watch() {
  while (!("closed" in root.dataset)) {
    try {
      const page = await (await fetch(`.?since=${document.hidden ? "" : root.dataset.version}`)).text();
      await queue;
      show(page);
    } catch {
      if (!("closed" in root.dataset)) tell(GONE);
      await new Promise((wake) => setTimeout(wake, 3000));
    }
    if (document.hidden) await new Promise((wake) => setTimeout((document.onvisibilitychange = wake), 60_000));
  }
}

listen(window);
showPane();
setInterval(showPane, 1000);
watch();
