// A sort is kept as `sort-<table>=<column's name>`, after a minus sign when descending.
function sortable(table) {
  const body = table.tBodies[0];
  const rows = [...body.rows];
  if (rows.length < 2) return;
  const headings = [...table.tHead.rows[0].cells];
  const names = columnNames(headings);
  const key = `sort-${table.dataset.sort}`;
  const natural = new Intl.Collator("en", { numeric: true }).compare;

  function sort() {
    const sign = recall(key).startsWith("-") ? -1 : 1;
    const name = recall(key).replace(/^-/, "");
    // A number, counted from 1, is accepted too.
    const column = names.includes(name) ? names.indexOf(name) : Number(name) - 1;
    const wasSorted = headings.some((heading) => heading.ariaSort);
    headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    if (!headings[column]) return wasSorted && body.append(...rows);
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
      const next = { ascending: `-${names[index]}`, descending: "" }[heading.ariaSort] ?? names[index];
      remember(key, next, { asStep: true });
      sort();
    };
    const label = [...heading.childNodes].filter((node) => !node.matches?.("button"));
    heading.prepend(make("button", { type: "button", className: "sort", onclick }, ...label));
  });
  followAddress(sort);
  if (recall(key)) openAt(table.parentElement);
}

// A name that repeats takes that of the column before it, as in `speedup-95-interval`.
function columnNames(headings) {
  const ownText = (heading) => [...heading.childNodes].filter((node) => node instanceof Text).map((node) => node.data);
  const slugs = headings.map((heading) => (ownText(heading).join("").toLowerCase().match(/[\p{L}\p{N}_]+/gu) ?? ["column"]).join("-"));
  const repeats = (slug) => slugs.indexOf(slug) !== slugs.lastIndexOf(slug);
  return slugs.map((slug, index) => (index && repeats(slug) ? `${slugs[index - 1]}-${slug}` : slug));
}

function filterable(name) {
  const inputs = all(`[data-filter="${name}"]`);
  const items = all(`[data-item="${name}"]`);
  const text = ({ dataset, textContent }) => dataset.only ?? `${textContent} ${dataset.words}`;
  const plain = (some) => some.toLowerCase().replaceAll("-", "_").replace(/\s*=\s*/g, "=");
  // `rows=512` must not match `rows=5120`, nor `max_rows=512`.
  const holds = (item, word) => (/.=./.test(word) ? words(plain(text(item))) : plain(text(item))).includes(word);
  const groups = new Set(items.map((item) => item.closest("[data-group]")).filter(Boolean));
  const counts = inputs.map(() => make("span", { role: "status" }));

  function filter(query) {
    const wanted = words(plain(query));
    for (const item of items) item.hidden = !wanted.every((word) => holds(item, word));
    for (const group of groups) {
      group.hidden = !group.querySelector("[data-item]:not([hidden])");
      if (wanted.length && !group.hidden) group.closest("details")?.setAttribute("open", "");
    }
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
  followAddress(() => filter(recall(name)));
  const first = items.find((item) => !item.hidden);
  const above = inputs.findLast((input) => first && input.compareDocumentPosition(first) & Node.DOCUMENT_POSITION_FOLLOWING);
  if (recall(name)) openAt((above ?? inputs[0]).closest(".titled"));
}

// A browser sees one word in `causal_conv1d`, which a narrow column would break anywhere.
function breakAtUnderscores(element) {
  const texts = document.createNodeIterator(element, NodeFilter.SHOW_TEXT);
  for (let text; (text = texts.nextNode()); ) {
    const at = text.data.search(/(?<=[^_]_)[^_]/);
    if (at > 0) text.splitText(at).before(make("wbr"));
  }
}
