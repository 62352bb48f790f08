// Every page works without this. It sends the same form, and swaps in the parts of the answer that changed.
"use strict";

const PAUSE = 150; // milliseconds without typing before asking
const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const sight = new IntersectionObserver((seen) => byId("status").classList.toggle("away", !seen.at(-1).isIntersecting));
let timer, asking;

// The form as a link. An arm's blanks stay, to keep its numbers in their row.
function address(form) {
  const inArms = new Set(all(".arm input", form).filter((input) => input.value).map((input) => input.name));
  const filled = [...new FormData(form)].filter(([name, value]) => value || inArms.has(name) || name === "arm");
  return `${form.getAttribute("action")}?${new URLSearchParams(filled)}`;
}

async function ask(url, options) {
  clearTimeout(timer);
  asking?.abort();
  const { signal } = (asking = new AbortController());
  byId("result").ariaBusy = "true";
  try {
    const response = await fetch(url, { ...options, signal });
    const answer = new DOMParser().parseFromString(await response.text(), "text/html");
    if (answer.getElementById("result")) return answer;
    complain(answer.getElementById("refusal")?.textContent ?? `The server refused that (${response.status}).`);
  } catch {
    if (!signal.aborted) complain("The server did not answer. If it is running, and you changed a file, choose the file again.");
  } finally {
    if (!signal.aborted) byId("result").ariaBusy = null;
  }
}

// In place of the result, so that an old one is never taken for the answer.
function complain(message) {
  const notice = Object.assign(document.createElement("p"), { className: "notice problem", role: "alert" });
  notice.textContent = message;
  byId("result").replaceChildren(notice);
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
  const opened = new Set(all("details[open] > summary").map((summary) => summary.textContent));
  for (const part of all("[data-live]")) {
    const twin = part.isConnected && answer.getElementById(part.id);
    if (twin) part.replaceChildren(...twin.cloneNode(true).childNodes);
  }
  for (const summary of all("summary")) summary.parentNode.open ||= opened.has(summary.textContent);
  for (const input of all("#form [id][name]")) {
    input.ariaInvalid = answer.getElementById(input.id)?.ariaInvalid;
    if (input.ariaInvalid) input.closest("details")?.setAttribute("open", "");
  }
  announce();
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

async function upload(step) {
  const input = byId("source");
  byId("result").replaceChildren();
  if ([...input.files].reduce((bytes, file) => bytes + file.size, 0) > Number(input.dataset.mostBytes)) {
    return complain(input.dataset.tooLarge);
  }
  const body = new FormData(byId("form"));
  body.set("step", step);
  const answer = await ask("/upload", { method: "POST", body });
  if (!answer) return;
  show(answer);
  const next = document.querySelector("[aria-invalid]") ?? (step === "report" ? byId("result") : null);
  next?.focus();
  if (next?.id === "result") next.scrollIntoView();
}

document.addEventListener("input", ({ target }) => {
  if (target.closest("[data-as-you-type]")) {
    asking?.abort();
    clearTimeout(timer);
    byId("result").ariaBusy = "true";
    timer = setTimeout(update, PAUSE);
  } else if (target.id === "source") {
    if (target.files.length) upload("columns");
  } else if (target.form) {
    // The report was for other choices.
    asking?.abort();
    byId("result").ariaBusy = null;
    byId("result").replaceChildren();
    announce();
  }
});

document.addEventListener("submit", (event) => {
  const button = event.submitter;
  if (button?.name === "download" || button?.value === "download") return;
  event.preventDefault();
  if (button?.name === "step") upload(button.value);
  else if (button?.name) changeArms(button);
  else update().then(() => button?.matches(".primary") && byId("result").focus());
});

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  history.replaceState(null, "", address(byId("form")));
  try {
    await navigator.clipboard.writeText(location.href);
    target.textContent = "Link copied";
  } catch {
    target.textContent = "Copy it from the address bar";
  }
});

document.documentElement.classList.add("scripted");
if (byId("result")) announce();
