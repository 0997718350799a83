// The files of this folder are joined, in the order of their names, to make site.js.
// Every page can be read without it.
const assets = new URL(".", document.currentScript.src);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const make = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};
const words = (text) => text.toLowerCase().split(/\s+/).filter(Boolean);
const recall = (name) => new URLSearchParams(location.search).get(name) ?? "";

function remember(name, value, { asStep = false } = {}) {
  const url = new URL(location.href);
  if (value) url.searchParams.set(name, value);
  else url.searchParams.delete(name);
  history[asStep ? "pushState" : "replaceState"](null, "", url);
}

// Show what the address asks for, now and after the Back button.
function followAddress(show) {
  addEventListener("popstate", show);
  show();
}

// A shared address opens at what it is about. A reload or the Back button keeps the reader's place.
function openAt(element) {
  const isNew = performance.getEntriesByType("navigation")[0]?.type === "navigate";
  if (isNew && !location.hash) element.scrollIntoView();
}

const loadScript = (src) => new Promise((onload, onerror) => document.body.append(make("script", { src, onload, onerror })));
