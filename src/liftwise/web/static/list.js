// Sorts and filters the list of experiments, as its rows arrive. The address holds the choices.
"use strict";

{
  const [list, find, show, sort] = ["experiments", "find", "show", "sort"].map((id) => document.getElementById(id));
  const asked = new URLSearchParams(location.search);
  const offer = (status) => [...show.options].some(({ value }) => value === status) || show.add(new Option(status));
  const byText = (key) => (a, b) => a.dataset[key].localeCompare(b.dataset[key], undefined, { numeric: true });
  const largestFirst = (key) => (a, b) => (b.dataset[key] ?? -Infinity) - (a.dataset[key] ?? -Infinity) || 0;

  const arrange = () => {
    const rows = [...list.querySelectorAll("li[data-status]")];
    const arrived = new Set(rows.map((row) => row.dataset.file));
    const words = find.value.toLowerCase().split(/\s+/);
    rows.sort(byText("file")).sort(byText("name"));
    rows.sort((["name", "status"].includes(sort.value) ? byText : largestFirst)(sort.value));
    rows.sort((a, b) => (a.dataset.status === "decided") - (b.dataset.status === "decided"));
    for (const [place, row] of rows.entries()) {
      const text = `${row.dataset.name} ${row.querySelector("small")?.textContent}`.toLowerCase();
      row.hidden = !words.every((word) => text.includes(word)) || !["", row.dataset.status].includes(show.value);
      if (list.children[place] !== row) list.children[place].before(row);
      offer(row.dataset.status);
    }
    for (const awaited of list.querySelectorAll(".awaited")) awaited.hidden = arrived.has(awaited.dataset.file);
    document.getElementById("arrange").hidden = list.querySelectorAll("li").length < 2;
    document.getElementById("none").hidden = !rows.length || !!list.querySelector("li:not([hidden])");
    arrivals.takeRecords(); // the moves above are no arrivals
  };

  const arrivals = new MutationObserver(arrange);
  arrivals.observe(list, { childList: true, subtree: true });
  offer(asked.get("show") ?? "");
  for (const input of [find, show, sort]) {
    input.value = asked.get(input.id) ?? input.value;
    input.addEventListener("input", () => {
      asked.set(input.id, input.value);
      history.replaceState(null, "", `?${asked}`);
      arrange();
    });
  }
  sort.value ||= "name";
}
