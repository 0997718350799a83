// The page has a profile of every side on every workload. This narrows them to two.
function micro(us, sign = "") {
  const step = Math.min(Math.max(Math.floor(Math.log10(Math.abs(us)) / 3), -1), 2);
  return us ? `${us < 0 ? "−" : sign}${(Math.abs(us) / 1000 ** step).toPrecision(3)} ${["ns", "µs", "ms", "s"][step + 1]}` : "–";
}

function differences(box, cards, labels) {
  const [one, other] = cards.map((card) => JSON.parse(card.dataset.steps));
  const gap = (name) => (one[name]?.[1] ?? 0) - (other[name]?.[1] ?? 0);
  const names = Object.keys({ ...one, ...other }).sort((a, b) => Math.abs(gap(b)) - Math.abs(gap(a)));
  const labelled = (name) => all(".profile td.step", box).find((cell) => cell.textContent === name).cloneNode(true);
  const number = (tag, ...parts) => make(tag, { className: "number" }, ...parts);
  const spent = ([calls, us] = [0, 0]) => number("td", micro(us), make("small", { className: "muted" }, calls > 1 ? ` in ${calls} calls` : ""));
  const rows = names.map((name) => make("tr", {}, labelled(name), spent(one[name]), spent(other[name]), number("td", make("b", {}, micro(gap(name), "+")))));
  const head = make("tr", {}, cards[0].querySelector("th").cloneNode(true), ...[...labels, "Difference"].map((text) => number("th", text)));
  const table = make("table", { className: "figures" }, make("thead", {}, head), make("tbody", {}, ...rows));
  return make("div", { className: "table-scroll differences", tabIndex: 0, role: "group", ariaLabel: "Where the time goes" }, table);
}

// `reasons` holds a sentence for each workload that has one, by its id.
function showWhy(chosen, labels, reasons, opened) {
  const boxes = all(".why");
  for (const box of boxes) {
    const cards = chosen.map((side) => box.querySelector(`[data-side="${side}"]`));
    box.parentElement.hidden = cards.includes(null) || cards[0] === cards[1];
    if (box.parentElement.hidden) continue;
    all(".profile", box).forEach((card) => (card.hidden = !cards.includes(card)));
    box.querySelector(".profiles").prepend(...cards);
    const longest = Math.max(...cards.map((card) => card.dataset.us));
    cards.forEach((card) => all("svg", card).forEach((svg) => (svg.viewBox.baseVal.width = longest)));
    const areProfiled = cards.every((card) => Number(card.dataset.us));
    box.classList.toggle("paired", areProfiled);
    box.querySelector(".said").replaceChildren(reasons[box.id] ?? "", areProfiled ? differences(box, cards, labels) : "");
  }
  const shown = boxes.filter((box) => !box.parentElement.hidden);
  const open = shown.find((box) => `#${box.id}` === location.hash) ?? shown.find((box) => box.id === opened) ?? shown.at(-1);
  boxes.forEach((box) => (box.parentElement.open = box === open));
  document.getElementById("why-body").hidden = !shown.length;
}
