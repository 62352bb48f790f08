// Every page works without this. It sends the same form, and swaps in the parts of the answer that changed.
"use strict";

const PAUSE = 150; // milliseconds without typing before asking
const UPLOAD_PAUSE = 500;
const PATIENCE = 700; // milliseconds that an old answer may stay while a new one is awaited
const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const sight = new IntersectionObserver((seen) => byId("status").classList.toggle("away", !seen.at(-1).isIntersecting));
let timer, stall, asking;

// The form as a link. Some blanks stay: an arm's keep its numbers in their row, and others keep an example out.
function address(form) {
  const inArms = all(".arm input", form).filter((input) => input.value || input.name === "arm");
  const kept = new Set([...inArms, ...all("[aria-required]", form)].map((input) => input.name));
  const filled = [...new FormData(form)].filter(([name, value]) => value || kept.has(name));
  return `${form.getAttribute("action")}?${new URLSearchParams(filled)}`;
}

// What is shown was for other input, and whatever was asked about that is of no more use.
function outdate(place = byId("result")) {
  clearTimeout(timer);
  asking?.abort();
  if (place.ariaBusy) return;
  settle();
  place.ariaBusy = "true";
  stall = setTimeout(() => say(place, "Working it out…"), PATIENCE);
}

function settle() {
  clearTimeout(stall);
  for (const place of all("[aria-busy]")) place.ariaBusy = null;
}

async function ask(url, options, place = byId("result")) {
  outdate(place);
  const { signal } = (asking = new AbortController());
  try {
    const response = await fetch(url, { ...options, signal });
    const answer = new DOMParser().parseFromString(await response.text(), "text/html");
    if (answer.getElementById("result")) return answer;
    say(place, answer.getElementById("refusal")?.textContent ?? `The server refused that (${response.status}).`, "problem");
  } catch {
    const cure = byId("source") ? " If it is running, and you changed the file, choose the file again." : "";
    if (!signal.aborted) say(place, `The server did not answer.${cure}`, "problem");
  } finally {
    if (!signal.aborted) settle();
  }
}

// In place of an answer, so that an old one is never taken for it.
function say(place, message, tone = "") {
  const notice = Object.assign(document.createElement("p"), { className: `notice ${tone}`, textContent: message });
  if (tone) notice.role = "alert";
  place.replaceChildren(notice);
  announce();
}

function announce() {
  const lead = byId("result").querySelector(".lw-banner h2, .notice");
  const status = byId("status");
  if (status.textContent !== lead?.textContent) status.textContent = lead?.textContent ?? "";
  status.hidden = !lead;
  sight.disconnect();
  if (lead) sight.observe(lead);
}

function show(answer) {
  const nameOf = (summary) => summary.id || summary.textContent;
  const opened = new Set(all("details[open] > summary").map(nameOf));
  const focused = document.activeElement.id;
  for (const part of all("[data-live]")) {
    const twin = part.isConnected && answer.getElementById(part.id);
    if (!twin || (twin.dataset.live && twin.dataset.live === part.dataset.live)) continue;
    part.dataset.live = twin.dataset.live;
    if (part.innerHTML !== twin.innerHTML) part.replaceChildren(...twin.cloneNode(true).childNodes);
  }
  for (const summary of all("summary")) summary.parentNode.open ||= opened.has(nameOf(summary));
  for (const input of all("#form [id][name]")) {
    input.ariaInvalid = answer.getElementById(input.id)?.ariaInvalid;
    if (input.ariaInvalid) input.closest("details")?.setAttribute("open", "");
  }
  byId(focused)?.focus({ preventScroll: true });
  announce();
}

// After a press of the main button: to the first mistake or, with none, to the answer.
function goOn(answer) {
  const mistake = document.querySelector("[aria-invalid]");
  (mistake ?? answer)?.focus({ preventScroll: true });
  if (mistake) byId(`${mistake.id}-error`).scrollIntoView({ block: "center" });
  else answer?.scrollIntoView({ block: innerWidth > 900 && !byId("source") ? "nearest" : "start" });
}

async function update() {
  const url = address(byId("form"));
  history.replaceState(null, "", url);
  const answer = await ask(url);
  if (answer) show(answer);
}

async function changeArms(button) {
  byId("form").inert = true; // or what is typed meanwhile would be lost
  const answer = await ask(`${address(byId("form"))}&${button.name}=${button.value}`);
  byId("form").inert = false;
  if (!answer) return;
  const last = answer.querySelector("[autofocus]");
  last?.removeAttribute("autofocus");
  byId("form").replaceChildren(...answer.getElementById("form").cloneNode(true).childNodes);
  show(answer);
  history.replaceState(null, "", address(byId("form")));
  byId(last?.id)?.focus();
}

// The choices stay with this entry of the history, for Back and for Reload. The file cannot.
function remember() {
  history.replaceState([...new FormData(byId("form"))].filter(([name]) => name !== "source"), "");
}

function recall(choices) {
  for (const [name, value] of choices) {
    const input = byId("form").elements[name] ?? byId("choices").appendChild(document.createElement("input"));
    Object.assign(input, input.name ? { value } : { type: "hidden", name, value });
  }
  byId("reading").querySelector("details").open = all("#reading [id][name]").some((input) => input.value);
  say(byId("result"), "Choose the file again. Your choices are kept.");
}

// The step is "columns", for the choices and what they count, or "report".
async function upload(step) {
  const input = byId("source");
  const place = (step === "columns" && byId("counts")) || byId("result");
  byId("result").replaceChildren();
  if ([...input.files].reduce((bytes, file) => bytes + file.size, 0) > Number(input.dataset.mostBytes)) {
    byId("counts")?.replaceChildren();
    return say(byId("result"), input.dataset.tooLarge, "problem");
  }
  const body = new FormData(byId("form"));
  body.set("step", step);
  const answer = await ask("/upload", { method: "POST", body }, place);
  if (answer) show(answer);
  remember();
  return answer;
}

document.addEventListener("input", ({ target }) => {
  if (target.closest("[data-as-you-type]")) {
    outdate();
    timer = setTimeout(update, PAUSE);
  } else if (target.form) {
    byId("result").replaceChildren(); // the report was for other choices
    announce();
    remember();
    if (!byId("source").files.length) return;
    outdate(byId("counts") ?? undefined);
    if (target.id === "source") upload("columns").then((answer) => answer && goOn());
    else timer = setTimeout(upload, target.matches("select, [type]") ? 0 : UPLOAD_PAUSE, "columns");
  }
});

document.addEventListener("submit", async (event) => {
  const button = event.submitter;
  if (button?.name === "download" || button?.value === "download") return;
  event.preventDefault();
  if (button?.name === "step") {
    if (await upload(button.value)) goOn(byId("result").firstElementChild ? byId("result") : byId("counts"));
  } else if (button?.name) {
    changeArms(button);
  } else {
    await update();
    if (button?.matches(".primary") || document.querySelector("[aria-invalid]")) goOn(byId("result"));
  }
});

document.addEventListener("click", async (event) => {
  const { target } = event;
  if (target.matches("#form .tabs a") && byId("result").ariaBusy) {
    // Its link does not yet hold what was typed last.
    event.preventDefault();
    const tabs = target.parentNode;
    const place = [...tabs.children].indexOf(target);
    await update();
    location.assign(tabs.children[place].href);
  } else if (target.matches("[data-copy]")) {
    history.replaceState(null, "", address(byId("form")));
    try {
      await navigator.clipboard.writeText(location.href);
      target.textContent = "Link copied";
    } catch {
      target.textContent = "Copy it from the address bar";
    }
  }
});

document.documentElement.classList.add("scripted");
if (byId("result")) announce();
if (byId("source") && history.state?.some(([name]) => name === "arm")) recall(history.state);
