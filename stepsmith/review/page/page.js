"use strict";
// The page holds each distinct step once. A procedure's view is put together from those cards.
const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const [queue, procedure, filter] = ["#queue", "#procedure", "#filter"].map((id) => one(id));
const tests = all("#tests a");
const cards = all(".card");
const placesOf = new Map(cards.map((card) => [card, card.dataset.places.split(" ").map(readPlace)]));
// The places of each card that the filter lets through.
const matching = new Map(placesOf);
// Letters that Unicode does not split into a plain letter and an accent.
const PLAIN = { ø: "o", ł: "l", đ: "d", ð: "d", ħ: "h", ı: "i", ß: "ss", æ: "ae", œ: "oe" };
const homes = tests.map((link) => {
  const { file, name, case: id } = link.dataset;
  const base = file.split(/[\\/]/).pop();
  return {
    text: folded(`${one(".name", link).textContent} ${file}`),
    names: [id, file, base, base.replace(/\.py$/, ""), name, `${file}::${name}`].map(folded),
  };
});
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

function placeLinks(place) {
  const { hash, dataset } = tests[place.test];
  const name = place.label ? `${dataset.case}, step ${place.label}` : dataset.case;
  return [element("a", { href: hash }, name), " ", fileLink(place)];
}

// A card stands for several places. Its links and its command are those of one of them.
function pointAt(card, place) {
  one(".where", card).replaceChildren(...placeLinks(place));
  const label = /^[\w.-]+$/.test(place.label) ? place.label : `'${place.label.replaceAll("'", "'\\''")}'`;
  one(".accept", card)?.replaceChildren(`stepsmith accept ${tests[place.test].dataset.target} --step ${label}`);
}

function showProcedure(test) {
  const steps = [];
  for (const [card, places] of placesOf) {
    for (const place of places.filter((each) => each.test === test)) {
      const copy = card.cloneNode(true);
      copy.original = card;
      one(".places", copy)?.remove();
      pointAt(copy, place);
      one(".where", copy).replaceChildren(fileLink(place));
      const label = place.label ? `Step ${place.label}` : "Not in the procedure";
      one(".verdict", copy).prepend(element("b", { className: "label" }, label));
      steps[place.position] = copy;
    }
  }
  procedure.replaceChildren(one(`#about-${test}`).content.cloneNode(true), ...steps);
  for (const caption of all("[data-setup]", procedure)) {
    caption.after(one(`#setup-${caption.dataset.setup}`).content.cloneNode(true));
  }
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
  applyFilter();
  chosen.scrollIntoView({ block: "nearest" });
  scrollTo(0, 0);
  current = null;
  select(openTest < 0 ? lastInQueue : visibleCards().find((card) => card.original === from));
}

function folded(text) {
  const bare = text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  return bare.replace(/[^\0-\x7f]/g, (letter) => PLAIN[letter] ?? letter);
}

function textOf(card) {
  if (!searchable.has(card)) {
    const parts = all("h3, .said, .problem, .proof, .code > pre, .claims td", card);
    searchable.set(card, folded(parts.map((part) => part.textContent).join("\n")));
  }
  return searchable.get(card);
}

// Gives a test of whether a word matches a card in one procedure. The whole name of a case or a
// file means that one alone, so that "TC-1" does not bring in TC-10.
function matcher(word) {
  const named = homes.map((home) => home.names.includes(word));
  if (named.includes(true) && !/^\d+$/.test(word)) return (card, test) => named[test];
  return (card, test) => textOf(card).includes(word) || homes[test].text.includes(word);
}

function showPlaces(card, places) {
  const before = matching.get(card);
  matching.set(card, places);
  card.hidden = !places.length;
  const fold = one(".places", card);
  const isSame = places.length === before.length && places.every((place, n) => place === before[n]);
  if (!fold || card.hidden || isSame) return;
  pointAt(card, places[0]);
  const more = places.length - 1;
  const summary = `The same in ${more.toLocaleString("en")} more place${more === 1 ? "" : "s"}`;
  fold.replaceChildren(element("summary", {}, summary));
  Object.assign(fold, { hidden: !more, open: false });
}

function pressedStates() {
  return all('#states [aria-pressed="true"]').map((button) => button.dataset.state);
}

// The filter and the reviewer's place are kept in the history, for coming back from a file.
function remember() {
  const step = visibleCards().indexOf(current);
  history.replaceState({ text: filter.value, states: pressedStates(), step }, "");
}

function applyFilter() {
  const typed = folded(filter.value).trim();
  // The name of a case or a file may hold spaces.
  const words = homes.some((home) => home.names.includes(typed)) ? [typed] : typed.split(/\s+/);
  const matchers = words.filter(Boolean).map(matcher);
  const states = pressedStates();
  for (const [card, places] of placesOf) {
    const hasState = !states.length || states.some((state) => card.classList.contains(state));
    const matches = ({ test }) => hasState && matchers.every((match) => match(card, test));
    showPlaces(card, places.filter(matches));
  }
  const inView = ({ test }) => openTest < 0 || test === openTest;
  const found = [...matching.values()].flat();
  const matchingTests = new Set(found.map((place) => place.test));
  // What needs a person may lie outside the steps, as when a test cannot be imported.
  const wantsWaiting = states.includes("waiting") && !typed;
  tests.forEach((link, test) => (link.hidden = !matchingTests.has(test) && !(wantsWaiting && one("mark", link))));
  for (const assumption of all(".assumptions p")) assumption.hidden = tests[assumption.dataset.test].hidden;
  for (const copy of all(".card", procedure)) copy.hidden = !matching.get(copy.original).some(inView);
  for (const group of all(".tier, .group, .variants")) group.hidden = !one(".card:not([hidden])", group);
  // A match must not stay folded away under a card that the filter hides.
  for (const variants of all(".variants")) {
    variants.open = one(".card", variants.parentNode).hidden || variants.contains(current);
  }
  const shown = found.filter(inView).length;
  const total = [...placesOf.values()].flat().filter(inView).length;
  one("#count").value = shown < total ? `${shown.toLocaleString("en")} of ${total.toLocaleString("en")} steps` : "";
  one("#nothing").hidden = shown > 0;
  remember();
}

function press(states) {
  for (const button of all("#states button")) {
    button.setAttribute("aria-pressed", states.includes(button.dataset.state));
  }
}

function visibleCards() {
  return (openTest < 0 ? cards : all(".card", procedure)).filter((card) => !card.hidden);
}

function select(card) {
  if (!card) return;
  const fold = card.closest(".variants");
  if (fold) fold.open = true;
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

function openProcedure() {
  const card = current && !current.hidden ? current : visibleCards()[0];
  if (openTest < 0 && card) location.hash = tests[matching.get(card)[0].test].hash;
}

function toggle(...folds) {
  const open = !folds.some((fold) => fold?.open);
  folds.forEach((fold) => fold && (fold.open = open));
}

function clear() {
  filter.value = "";
  filter.blur();
  press([]);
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
  o: openProcedure,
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
  } else if (target.matches(".places[open]") && !one("div", target)) {
    const rows = matching.get(target.closest(".card")).slice(1);
    target.append(element("div", {}, ...rows.map((place) => element("p", {}, ...placeLinks(place)))));
  }
}, true);

addEventListener("focusin", ({ target }) => (current = target.closest?.(".card") ?? current));
addEventListener("click", ({ target }) => target.closest("a.file") && remember());
addEventListener("hashchange", route);
filter.addEventListener("input", applyFilter);
for (const button of all("#states button")) {
  button.addEventListener("click", () => {
    button.setAttribute("aria-pressed", button.getAttribute("aria-pressed") !== "true");
    applyFilter();
  });
}
const left = history.state ?? { text: "", states: [], step: -1 };
filter.value = left.text;
press(left.states);
route();
select(visibleCards()[left.step]);
remember();
