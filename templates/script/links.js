// What an address leads to: a folded section, a line (`#code-a-L3`) or a range (`#code-a-L3-L9`).
const listings = () => all("[data-lines]").map((box) => `#${encodeURIComponent(box.dataset.lines)}`);

// A cell's own name may end like a line's, so the page's listings say where the name ends.
function citedLines() {
  const { hash } = location;
  const target = document.querySelector(":target");
  const isSection = target && `#${encodeURIComponent(target.id)}` === hash && !target.matches("pre > *");
  if (isSection || listings().includes(hash)) return null;
  const readings = [/^(#.+)-L(\d+)$/, /^(#.+)-L(\d+)-L(\d+)$/].map((form) => form.exec(hash)).filter(Boolean);
  const [, listing, from, to = from] = readings.find(([, name]) => listings().includes(name)) ?? readings.at(-1) ?? [];
  if (!listing) return null;
  return { listing: decodeURIComponent(listing.slice(1)), first: Math.min(from, to), last: Math.max(from, to) };
}

function rangeAnchor(listing, first, last) {
  const name = `#${encodeURIComponent(listing)}`;
  // The zero tells line 3 of `x` from the cell `x-L3`.
  const start = listings().includes(`${name}-L${first}`) ? `0${first}` : first;
  return `${name}-L${start}${last > first ? `-L${last}` : ""}`;
}

const lineNumber = (line) => Number(line.firstChild.dataset.n);

function unfold(target) {
  for (let node = target; node; node = node.parentElement) if (node.matches("details")) node.open = true;
  if (target.matches(".cell")) all(":scope > details:first-of-type", target).forEach((part) => (part.open = true));
}

// Gives the first line that it marked.
function markLines() {
  all(".cited").forEach((line) => line.classList.remove("cited"));
  document.querySelector(".citation")?.remove();
  const cited = citedLines();
  if (!cited) return;
  const { listing, first, last } = cited;
  const box = all("[data-lines]").find((each) => each.dataset.lines === listing);
  const elsewhere = !box && /^(code|file)-/.test(listing) && document.getElementById("same-code");
  if (elsewhere) return location.replace(elsewhere.dataset.page + location.hash);
  const lines = box ? all("pre > [id]", box).filter((line) => first <= lineNumber(line) && lineNumber(line) <= last) : [];
  const pageOf = (line) => Math.ceil(line / box.dataset.pageLines);
  const isPartial = lines.length <= Math.min(last, box?.dataset.last ?? last) - first;
  if (isPartial && box?.dataset.pages && first >= 1 && first <= box.dataset.last) {
    return location.replace(box.dataset.pages.replace("{}", pageOf(first)) + location.hash);
  }
  lines.forEach((line) => line.classList.add("cited"));
  const bar = make("p", { className: "citation", role: "status" }, last > first ? `Lines ${first} to ${last}` : `Line ${first}`);
  if (lines.length) {
    if (isPartial) bar.append(`: this page has only ${lines.length} of them`);
    const page = new URL(box.closest("[data-permanent]")?.dataset.permanent ?? pageAddress(), location.href).href;
    // Later runs publish the same code again, but a log goes when its own run grows old.
    const lasts = box.closest("[data-permanent]") && /^(code|file)-/.test(listing);
    const label = lasts ? "Copy permanent link" : "Copy link";
    bar.append(copyButton(label, () => page + rangeAnchor(listing, first, last)));
    bar.append(copyButton("Copy text", () => lines.map((line) => line.textContent).join("\n")));
  } else {
    bar.append(": not on this page. The run may have changed, or its files may no longer be published.");
  }
  document.querySelector("main").append(bar);
  return lines[0];
}

function reveal() {
  const line = markLines();
  const target = line ?? document.querySelector(":target");
  if (!target) return;
  unfold(target);
  target.scrollIntoView(line ? { block: "center", inline: "start" } : {});
}

function addLineLinks() {
  let anchor;
  const cite = (line, extend) => {
    const listing = line.closest("[data-lines]").dataset.lines;
    const cited = citedLines();
    if (!extend || cited?.listing !== listing) anchor = lineNumber(line);
    else if (anchor !== cited.first && anchor !== cited.last) anchor = cited.first;
    const ends = [anchor, lineNumber(line)];
    history.replaceState(null, "", rangeAnchor(listing, Math.min(...ends), Math.max(...ends)));
    markLines();
  };
  addEventListener("click", (event) => {
    if (!event.target.matches("a[data-n]") || event.metaKey || event.ctrlKey) return;
    event.preventDefault();
    getSelection().removeAllRanges();
    cite(event.target.parentElement, event.shiftKey);
  });
  addEventListener("keydown", (event) => {
    const step = { j: 1, k: -1 }[event.key?.toLowerCase()];
    if (!step || event.metaKey || event.ctrlKey || !event.target.matches?.("pre.numbered")) return;
    const lines = [...event.target.children];
    const marked = lines.filter((line) => line.matches(".cited"));
    const moving = marked.length && lineNumber(marked[0]) === anchor ? marked.at(-1) : marked[0];
    const next = moving ? (lines[lines.indexOf(moving) + step] ?? moving) : lines[0];
    cite(next, event.shiftKey);
    next.scrollIntoView({ block: "nearest", inline: "start" });
  });
}

// An unpublished run's page asks for a run that shows the same code.
function forwardToCode() {
  const shown = all("[data-code]").find((run) => run.dataset.code === recall("code"));
  if (shown) return location.replace(shown.dataset.page + location.hash);
  history.replaceState(null, "", pageAddress());
  document.querySelector("h1").after(make("p", { className: "notice outdated" }, "That link is to a version of the code which is no longer published."));
}

function followLinks() {
  if (recall("code")) forwardToCode();
  // `:target` stays behind when the script changes the address, so the script marks the lines.
  document.documentElement.classList.add("scripted");
  addLineLinks();
  addEventListener("hashchange", reveal);
  // After a reload the browser restores the reader's place, which a jump would lose.
  const folded = "details:not([open]) :target, details:not([open]):target";
  if (citedLines() || document.querySelector(`${folded}, .cell:target`)) reveal();
  addEventListener("load", () => (citedLines() || document.querySelector(folded)) && reveal());
}

function unfoldForPrint() {
  let closed = [];
  addEventListener("beforeprint", () => (closed = all("details:not([open])")).forEach((part) => (part.open = true)));
  addEventListener("afterprint", () => closed.forEach((part) => (part.open = false)));
}
