// Search, sorting, filters and copying. Every page can be read without this script.
(() => {
  "use strict";
  const assets = new URL(".", document.currentScript.src);
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const make = (tag, properties, ...children) => {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  };
  const words = (text) => text.toLowerCase().split(/\s+/).filter(Boolean);
  const recall = (name) => new URLSearchParams(location.search).get(name) ?? "";

  function remember(name, value) {
    const url = new URL(location.href);
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
    history.replaceState(null, "", url);
  }

  // A sort is kept as `sort-<table>=<column>`, counted from 1, and negative when descending.
  function sortable(table) {
    const body = table.tBodies[0];
    const rows = [...body.rows];
    if (rows.length < 2) return;
    const headings = [...table.tHead.rows[0].cells];
    const name = `sort-${table.dataset.sort}`;
    const natural = new Intl.Collator("en", { numeric: true }).compare;

    function sort(order) {
      const column = Math.abs(order) - 1;
      const sign = Math.sign(order);
      headings.forEach((heading) => heading.removeAttribute("aria-sort"));
      if (!headings[column]) return body.append(...rows);
      headings[column].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const numeric = rows.some((row) => row.cells[column].dataset.order);
      const compare = (a, b) => {
        if (!numeric) return sign * natural(a.textContent.trim(), b.textContent.trim());
        const [x, y] = [a.dataset.order, b.dataset.order];
        // A row with no figure comes last in both directions.
        return x && y ? sign * (x - y) : !x - !y;
      };
      body.append(...[...rows].sort((a, b) => compare(a.cells[column], b.cells[column])));
    }

    headings.forEach((heading, index) => {
      const onclick = () => {
        const order = { ascending: -index - 1, descending: 0 }[heading.getAttribute("aria-sort")] ?? index + 1;
        sort(order);
        remember(name, order);
      };
      heading.append(make("button", { type: "button", onclick }, ...heading.childNodes));
    });
    if (recall(name)) sort(Number(recall(name)));
  }

  function filterable(name) {
    const inputs = all(`[data-filter="${name}"]`);
    const items = all(`[data-item="${name}"]`);
    const text = ({ dataset, textContent }) => (dataset.only ?? `${textContent} ${dataset.words}`).toLowerCase();
    const groups = new Set(items.map((item) => item.closest("[data-group]")).filter(Boolean));
    const counts = inputs.map(() => make("span", { role: "status" }));

    function filter(query) {
      const wanted = words(query);
      for (const item of items) item.hidden = !wanted.every((word) => text(item).includes(word));
      for (const group of groups) group.hidden = !group.querySelector("[data-item]:not([hidden])");
      const shown = items.filter((item) => !item.hidden).length;
      for (const count of counts) count.textContent = wanted.length ? `${shown} of ${items.length} · ` : "";
      for (const input of inputs) if (input.value !== query) input.value = query;
    }

    inputs.forEach((input, index) => {
      input.parentElement.hidden = false;
      input.parentElement.prepend(counts[index]);
      input.oninput = () => {
        filter(input.value);
        remember(name, input.value);
      };
    });
    filter(recall(name));
  }

  // The clipboard API is missing on plain http, so the older command stands in for it.
  async function copy(text) {
    try {
      await navigator.clipboard.writeText(text);
      return true;
    } catch {
      const focused = document.activeElement;
      const area = make("textarea", { value: text, style: "position:fixed;opacity:0" });
      document.body.append(area);
      area.select();
      const copied = document.execCommand("copy");
      area.remove();
      focused.focus();
      return copied;
    }
  }

  function copyButton(pre, label) {
    const button = make("button", { type: "button", className: "copy", ariaLive: "polite" }, label);
    button.onclick = async () => {
      button.textContent = (await copy(pre.textContent)) ? "Copied" : "Not copied";
      setTimeout(() => (button.textContent = label), 1500);
    };
    return button;
  }

  function addCopyButtons() {
    for (const pre of all("pre.code, pre.command")) {
      const links = pre.closest(".cell")?.querySelector(".links");
      if (links) {
        links.append(copyButton(pre, "Copy code"));
      } else {
        const box = make("div", { className: "copyable" });
        pre.replaceWith(box);
        box.append(pre, copyButton(pre, "Copy"));
      }
    }
  }

  function showAddress() {
    const address = location.href.replace(/[?#].*/, "");
    const quoted = /^[\w%+,./:=@-]+$/.test(address) ? address : `'${address.replaceAll("'", "'\\''")}'`;
    for (const place of all("[data-address]")) place.textContent = quoted;
  }

  function reveal() {
    const target = document.querySelector(":target");
    if (!target) return;
    for (let node = target; node; node = node.parentElement) if (node.matches("details")) node.open = true;
    if (target.matches(".cell")) all(":scope > details:first-of-type", target).forEach((part) => (part.open = true));
    target.scrollIntoView();
  }

  function unfoldForPrint() {
    let closed = [];
    addEventListener("beforeprint", () => (closed = all("details:not([open])")).forEach((part) => (part.open = true)));
    addEventListener("afterprint", () => closed.forEach((part) => (part.open = false)));
  }

  // Each entry of the index is [kind, title, address, a line to show, further words].
  function matches(index, query) {
    const wanted = words(query);
    const score = ([kind, title]) => {
      const name = title.toLowerCase();
      return (name === wanted.join(" ") ? 8 : 0) + (kind === "Workload" ? 0 : 2) + wanted.every((word) => name.includes(word));
    };
    return index
      .filter((entry) => wanted.every((word) => entry.join(" ").toLowerCase().includes(word)))
      .sort((a, b) => score(b) - score(a));
  }

  function searchDialog() {
    const input = make("input", { type: "search", ariaLabel: "Search", placeholder: "Pages, operations, workloads, hardware, tags" });
    const list = make("ul");
    const status = make("p", { role: "status" }, "Loading…");
    const dialog = make("dialog", { className: "search", ariaLabel: "Search" }, input, list, status);
    const item = ([kind, title, address, line]) =>
      make("li", {}, make("a", { href: new URL(`../${address}`, assets) }, make("span", {}, title), make("small", {}, kind), make("small", {}, line)));

    function show() {
      if (!window.siteSearch) return;
      const found = matches(window.siteSearch, input.value);
      list.replaceChildren(...found.slice(0, 30).map(item));
      const count = `${found.length} result${found.length === 1 ? "" : "s"}${found.length > 30 ? ", the first 30 shown" : ""}`;
      status.textContent = found.length ? `${count} · ↑ ↓ to choose, Enter to open, Esc to close` : "Nothing matches.";
    }

    input.oninput = show;
    dialog.onclick = (event) => (event.target === dialog || event.target.closest("a")) && dialog.close();
    dialog.onkeydown = (event) => {
      const stops = [input, ...all("a", list)];
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      // While the box has the focus, the first result is already the chosen one.
      const from = Math.max(stops.indexOf(document.activeElement), step > 0 ? 1 : 0);
      if (step) stops.at((from + step) % stops.length).focus();
      else if (event.key === "Enter" && event.target === input) stops[1]?.click();
      else if (event.key === "Escape") dialog.close();
      else return void (/^(\S|Backspace)$/.test(event.key) && input.focus());
      event.preventDefault();
    };
    const onerror = () => (status.textContent = "The search index could not be loaded.");
    document.body.append(dialog, make("script", { src: new URL("search-index.js", assets), onload: show, onerror }));
    return dialog;
  }

  function addSearch() {
    let dialog;
    const open = () => {
      dialog ??= searchDialog();
      if (!dialog.open) dialog.showModal();
      dialog.querySelector("input").select();
    };
    const key = make("kbd", { ariaHidden: "true" }, "/");
    document.querySelector(".top nav")?.append(make("button", { type: "button", className: "open-search", onclick: open }, "Search", key));
    addEventListener("keydown", (event) => {
      const held = event.metaKey || event.ctrlKey;
      const typing = event.target.isContentEditable || event.target.matches?.("input, textarea, select");
      if (held ? event.key === "k" : event.key === "/" && !typing) {
        event.preventDefault();
        open();
      }
    });
  }

  all("table[data-sort]").forEach(sortable);
  new Set(all("[data-filter]").map((input) => input.dataset.filter)).forEach(filterable);
  addCopyButtons();
  showAddress();
  addSearch();
  unfoldForPrint();
  addEventListener("hashchange", reveal);
  // After a reload the browser restores the reader's place, which a jump would lose.
  if (document.querySelector("details:not([open]) :target, details:not([open]):target, .cell:target")) reveal();
  addEventListener("load", () => document.querySelector("details:not([open]) :target, details:not([open]):target") && reveal());
})();
