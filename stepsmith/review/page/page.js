"use strict";
// The page holds each distinct step once. A procedure's view is put together from those cards.
const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const [queue, procedure, filter] = ["#queue", "#procedure", "#filter"].map((id) => one(id));
const tests = all("#tests a");
const cards = all(".card");
const placesOf = new Map(cards.map((card) => [card, card.dataset.places.split(" ").map(readPlace)]));
const searchable = new WeakMap();
let openTest = -1;
let current = null;
let lastInQueue = null;

function readPlace(written) {
  const [test, position, line, label] = written.split(":");
  return { test: +test, position: +position, line: +line, label: decodeURIComponent(label) };
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function fileLink({ test, line }) {
  const { file, link } = tests[test].dataset;
  return element("a", { className: "file", href: link }, line ? `${file}:${line}` : file);
}

function showProcedure(test) {
  const steps = [];
  for (const [card, places] of placesOf) {
    for (const place of places.filter((each) => each.test === test)) {
      const copy = card.cloneNode(true);
      copy.original = card;
      copy.hidden = false;
      one(".places", copy)?.remove();
      one(".where", copy).replaceChildren(fileLink(place));
      one(".verdict", copy).prepend(element("b", { className: "label" }, `Step ${place.label}`));
      steps[place.position] = copy;
    }
  }
  procedure.replaceChildren(one(`#about-${test}`).content.cloneNode(true), ...steps);
}

function route() {
  const from = current;
  if (openTest < 0) lastInQueue = current;
  openTest = tests.findIndex((link) => link.hash === location.hash);
  queue.hidden = openTest >= 0;
  procedure.hidden = openTest < 0;
  if (openTest >= 0) showProcedure(openTest);
  const chosen = tests[openTest] ?? one("#everything");
  all("nav a").forEach((link) => link.setAttribute("aria-current", link === chosen));
  chosen.scrollIntoView({ block: "nearest" });
  applyFilter();
  scrollTo(0, 0);
  current = null;
  select(openTest < 0 ? lastInQueue : visibleCards().find((card) => card.original === from));
}

function textOf(card) {
  if (!searchable.has(card)) {
    const own = all("h3, .said, .problem, .code > pre", card).map((part) => part.textContent);
    const numbers = new Set((placesOf.get(card) ?? [{ test: openTest }]).map((place) => place.test));
    const homes = [...numbers].map((test) => `${tests[test].textContent} ${tests[test].dataset.file}`);
    searchable.set(card, [...own, ...homes].join("\n").toLowerCase());
  }
  return searchable.get(card);
}

function applyFilter() {
  const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  const states = all('#states [aria-pressed="true"]').map((button) => button.dataset.state);
  const inView = openTest < 0 ? cards : all(".card", procedure);
  const matchingTests = new Set();
  let [shown, total] = [0, 0];
  for (const card of inView) {
    const places = placesOf.get(card) ?? [{ test: openTest }];
    const hasState = !states.length || states.some((state) => card.classList.contains(state));
    card.hidden = !(hasState && words.every((word) => textOf(card).includes(word)));
    total += places.length;
    if (!card.hidden) {
      shown += places.length;
      places.forEach((place) => matchingTests.add(place.test));
    }
  }
  if (openTest < 0) {
    tests.forEach((link, test) => (link.hidden = !matchingTests.has(test)));
    for (const group of all(".group, .variants")) group.hidden = !one(".card:not([hidden])", group);
    // A match must not stay folded away under a card that the filter hides.
    for (const variants of all(".variants")) variants.open = one(".card", variants.parentNode).hidden;
  }
  one("#count").value = shown < total ? `${shown.toLocaleString("en")} of ${total.toLocaleString("en")} steps` : "";
  one("#nothing").hidden = shown > 0;
}

function visibleCards() {
  const inView = openTest < 0 ? cards : all(".card", procedure);
  return inView.filter((card) => !card.hidden && card.parentNode.open !== false);
}

function select(card) {
  if (!card) return;
  card.focus({ preventScroll: true });
  card.scrollIntoView({ block: "nearest" });
  current = card;
}

function move(by) {
  const visible = visibleCards();
  const place = visible.indexOf(current);
  select(visible[place < 0 ? 0 : place + by]);
}

function turn(by) {
  const link = (by > 0 ? tests.slice(openTest + 1) : tests.slice(0, Math.max(openTest, 0)).reverse())
    .find((each) => !each.hidden);
  if (link) location.hash = link.hash;
}

function toggle(...folds) {
  const open = !folds.some((fold) => fold?.open);
  folds.forEach((fold) => fold && (fold.open = open));
}

function clear() {
  filter.value = "";
  filter.blur();
  all("#states button").forEach((button) => button.setAttribute("aria-pressed", false));
  applyFilter();
}

const keys = {
  j: () => move(1),
  k: () => move(-1),
  ArrowDown: () => move(1),
  ArrowUp: () => move(-1),
  n: () => turn(1),
  p: () => turn(-1),
  e: () => current && toggle(one(".examples", current)),
  t: () => current && toggle(one(".places", current), current.closest(".group")?.querySelector(".variants")),
  o: () => placesOf.has(current) && (location.hash = tests[placesOf.get(current)[0].test].hash),
  a: () => (location.hash = ""),
  "/": () => filter.focus(),
  Escape: clear,
};

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target === filter && event.key !== "Escape") {
    if (event.key !== "Enter" && event.key !== "ArrowDown") return;
    select(visibleCards()[0]);
  } else if (Object.hasOwn(keys, event.key)) {
    keys[event.key]();
  } else {
    return;
  }
  event.preventDefault();
});

// What is folded away is filled in when it is first opened.
addEventListener("toggle", ({ target }) => {
  if (target.matches(".examples") && !one("pre", target)) {
    for (const example of all("[data-example]", target)) {
      example.after(one(`#example-${example.dataset.example}`).content.cloneNode(true));
    }
  } else if (target.matches(".places") && !one("div", target)) {
    const rows = placesOf.get(target.closest(".card")).slice(1).map((place) => {
      const { hash, dataset } = tests[place.test];
      const step = element("a", { href: hash }, `${dataset.case}, step ${place.label}`);
      return element("p", {}, step, " ", fileLink(place));
    });
    target.append(element("div", {}, ...rows));
  }
}, true);

addEventListener("focusin", ({ target }) => (current = target.closest?.(".card") ?? current));
addEventListener("hashchange", route);
filter.addEventListener("input", applyFilter);
for (const button of all("#states button")) {
  button.addEventListener("click", () => {
    button.setAttribute("aria-pressed", button.getAttribute("aria-pressed") !== "true");
    applyFilter();
  });
}
route();
