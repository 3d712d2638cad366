"use strict";
const find = (selector) => document.querySelector(selector);
const [section, body, search] = ["#calls", "#calls tbody", "#find"].map(find);
const bars = [...document.querySelectorAll(".bar")];
const heads = [...section.querySelectorAll("thead th")];
const PAGE_SIZE = Number(section.dataset.pageSize);
const calls = [...body.rows].map((row) => {
  const moments = new Map(Object.entries(JSON.parse(row.dataset.moments)));
  const texts = [row.cells[0], ...row.querySelectorAll(".text")].map((cell) => cell.textContent);
  for (const [, text] of moments.values()) texts.push(text);
  return { row, moments, words: texts.join(" ").toLowerCase() };
});
const byText = new Intl.Collator(undefined, { numeric: true }).compare;
let tag = "", limit = PAGE_SIZE;

// A row opens its call at the worst case of the chosen bar, or else at its worst moment of all.
function pointAtMoment({ row, moments }) {
  const [time, text] = moments.get(tag) ?? ["", ""];
  row.querySelector("time").textContent = time;
  row.querySelector(".moment span").textContent = text;
  const link = row.querySelector("a");
  link?.setAttribute("href", link.getAttribute("href").split("#")[0] + (time && `#${time}`));
}

function show() {
  const words = search.value.toLowerCase().split(/\s+/);
  const chosen = calls.filter(
    (call) => (!tag || call.moments.has(tag)) && words.every((word) => call.words.includes(word)),
  );
  const shown = chosen.slice(0, limit);
  for (const call of shown) {
    call.row.hidden = false;
    pointAtMoment(call);
  }
  body.replaceChildren(...shown.map((call) => call.row));
  const all = calls.length.toLocaleString("en");
  find("#count").textContent = chosen.length < calls.length ? `${chosen.length} of ${all}` : all;
  find("#more").hidden = chosen.length <= limit;
  find("#clear").hidden = !tag;
  for (const bar of bars) bar.setAttribute("aria-pressed", bar.dataset.tag === tag);
}

function choose(bar) {
  tag = bar?.dataset.tag ?? "";
  limit = PAGE_SIZE;
  if (bar) {
    const title = bar.closest("section").querySelector("h2").textContent;
    find("#clear").textContent = `${title}: ${bar.querySelector("span").textContent} ✕`;
  }
  // Coming back from a call then finds the same list.
  history.replaceState({ tag }, "");
  show();
}

function sortBy(head) {
  const isText = head.matches(".text"), before = head.getAttribute("aria-sort");
  const ascending = before ? before === "descending" : isText;
  for (const each of heads) each.removeAttribute("aria-sort");
  head.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  for (const call of calls) {
    const cell = call.row.cells[head.cellIndex];
    call.key = isText ? cell.textContent : Number(cell.dataset.value);
    if (cell.matches(".moment")) call.key = call.moments.get(tag)?.[1] ?? "";
  }
  calls.sort((a, b) => (ascending ? 1 : -1) * (isText ? byText(a.key, b.key) : a.key - b.key));
  show();
}

for (const bar of bars) {
  bar.addEventListener("click", () => {
    choose(bar.dataset.tag === tag ? undefined : bar);
    if (!tag) return;
    section.focus({ preventScroll: true });
    section.scrollIntoView();
  });
}
for (const head of heads) head.addEventListener("click", () => sortBy(head));
search.addEventListener("input", show);
find("#clear").addEventListener("click", () => {
  choose(undefined);
  section.focus({ preventScroll: true });
});
find("#more").addEventListener("click", () => {
  const firstNew = limit;
  limit *= 4;
  show();
  body.rows[firstNew].querySelector("a")?.focus();
});
body.addEventListener("click", (event) => {
  if (event.target.closest("a") || !getSelection().isCollapsed) return;
  event.target.closest("tr").querySelector("a")?.click();
});
addEventListener("pageshow", () => choose(bars.find((bar) => bar.dataset.tag === (history.state?.tag ?? tag))));
