// The page holds every side. `?a=` and `?b=` choose two.
function sideBySide(form) {
  const { sides, pairs } = JSON.parse(document.getElementById("sides-data").textContent);
  const pickers = all("select", form);
  const inSite = (name) => new URL(`../${name}`, assets).href;
  const place = (id) => document.getElementById(`${id}-body`);
  const note = (...parts) => make("p", { className: "note" }, ...parts);
  const titled = (title, body) => make("section", { className: "cell" }, make("header", {}, make("span", { className: "name" }, title)), body);
  const named = (name) => sides.findIndex((side) => side.ids.includes(name) || side.label === name);

  // `classes` has one for each column.
  function table(label, headings, rows, classes) {
    const row = (tag, cells) => make("tr", {}, ...cells.map((cell, n) => make(tag, { className: tag === "td" || n ? classes[n] : "" }, cell)));
    const whole = make("table", { className: "figures" }, make("thead", {}, row("th", headings)), make("tbody", {}, ...rows.map((cells) => row("td", cells))));
    return make("div", { className: "table-scroll", tabIndex: 0, role: "group", ariaLabel: label }, whole);
  }

  function reason(sentence, ...after) {
    return make("p", { className: "reason" }, ...sentence.split("`").map((part, n) => (n % 2 ? make("code", {}, part) : part)), ...after);
  }

  function showReasons(a, b, pair) {
    const workloads = pair?.workloads ?? [];
    const asked = workloads.find((each) => each.name === recall("workload"));
    const top = asked ?? workloads.find((each) => each.id === pair.why);
    const reasons = workloads.filter((each) => each.why).map((each) => [each.id, reason(each.why)]);
    showWhy([a, b], [sides[a].label, sides[b].label], Object.fromEntries(reasons), top?.id);
    if (top?.why) place("speed").firstChild.after(reason(top.why, " ", make("a", { href: `#${top.id}` }, "The evidence")));
  }

  function showSpeed(a, b, pair) {
    const [one, other] = [sides[a].label, sides[b].label];
    const both = [...new Set([sides[a], sides[b]])];
    const notes = both.filter((side) => side.note).map((side) => note(`${side.label}: ${side.note}`));
    const cautions = [...both.filter((side) => side.doubt).map((side) => `Caution for ${side.label}: ${side.doubt}.`), ...(pair?.cautions ?? [])];
    const answer = (text) => make("p", { className: "answer" }, `${text} `, make("span", { className: "warn" }, cautions.join(" ")));
    if (!pair) {
      let why = a === b ? "Choose two that differ." : "These two have not met in a match, so there is no measured ratio.";
      if (sides[a].cohort !== sides[b].cohort) why = `These two are not rivals. The first is of ${sides[a].group}, and the second of ${sides[b].group}.`;
      return place("speed").replaceChildren(answer(why), ...notes);
    }
    // A pair's ratio is its second side's time over its first's, which is how fast the first is.
    const flip = Number(pair.sides[0] !== a);
    const verdict = (found) => {
      const winner = { slower: pair.sides[0], faster: pair.sides[1] }[found.verdict];
      return winner === undefined ? { same: "the same speed", inconclusive: "too close to call" }[found.verdict] : `${sides[winner].label} is faster`;
    };
    const [ratio, interval] = pair.overall.words[flip];
    const over = `${pair.workloads.length} workload${pair.workloads.length > 1 ? "s" : ""}`;
    const inOrder = (both) => [both[flip], both[1 - flip]];
    const hasMemory = pair.workloads.some((each) => each.memory.some((size) => size !== "–"));
    const memory = (both) => (hasMemory ? both : []);
    const rows = pair.workloads.map((each) => [each.name, ...inOrder(each.times), ...each.words[flip], ...memory(inOrder(each.memory)), verdict(each)]);
    const figures = [one, other, "As fast", "95% interval", ...memory([`Memory of ${one}`, `Memory of ${other}`])];
    place("speed").replaceChildren(
      answer(`Over ${over}, ${one} is ${ratio} as fast as ${other} (95% interval ${interval}): ${verdict(pair.overall)}.`),
      note([...new Set([sides[a].group, sides[b].group])].join("; ")),
      ...notes,
      table("Ratio on each workload", ["Workload", ...figures, "Verdict"], rows, ["name", ...figures.map(() => "number"), ""]),
      note("Measured in ", make("a", { href: inSite(`_matches/${pair.match}.html`) }, "this match"), "."),
    );
    all("tbody tr", place("speed"))[rows.findIndex(([name]) => name === recall("workload"))]?.classList.add("chosen");
  }

  function showDifferences(id, key, one, other) {
    if (!one.run || !other.run) return place(id).replaceChildren(note("The baseline plays in the other contenders’ environments."));
    const names = [...new Set([...Object.keys(one[key]), ...Object.keys(other[key])])];
    const rows = names.map((name) => [name, one[key][name] ?? "–", other[key][name] ?? "–"]).filter(([, a, b]) => a !== b);
    const shown = rows.length ? [table(`Differences in ${id}`, ["Name", one.label, other.label], rows, ["name", "wraps", "wraps"])] : [];
    const alike = names.length - rows.length;
    place(id).replaceChildren(...shown, note(rows.length ? `${alike} more ${alike === 1 ? "is" : "are"} the same.` : "No difference is recorded."));
  }

  // The scripts face each other, then files of one path, then files of one kind.
  function pairFiles(one, other) {
    const [left, right] = [[...one.files], [...other.files]];
    const found = left.length && right.length ? [[left.shift(), right.shift()]] : [];
    for (const key of [(file) => file.path, (file) => file.path.split(".").pop()]) {
      for (const file of [...left]) {
        const index = right.findIndex((each) => key(each) === key(file));
        if (index >= 0) found.push([left.splice(left.indexOf(file), 1)[0], right.splice(index, 1)[0]]);
      }
    }
    return [...found, ...left.map((file) => [file, null]), ...right.map((file) => [null, file])].filter(([a, b]) => a?.digest !== b?.digest);
  }

  async function textOf(file) {
    if (!file) return "";
    if (file.script && !window.siteSources?.[file.script]) await loadScript(inSite(file.script)).catch(() => {});
    return window.siteSources?.[file.script];
  }

  async function fileDiff(files) {
    const texts = await Promise.all(files.map(textOf));
    const title = [...new Set(files.map((file) => file?.path ?? "no such file"))].join(" → ");
    const body = texts.includes(undefined) ? note("It differs, but is not shown: it is private, large, binary or no longer published.") : diffTable(...texts);
    return titled(title, body);
  }

  let latest;
  async function showCode(one, other) {
    const mine = (latest = one.run && other.run ? codeDiffs(one, other) : wholeCode([one, other]));
    place("code").replaceChildren();
    const parts = await mine;
    if (mine === latest) place("code").replaceChildren(...parts);
  }

  async function codeDiffs(one, other) {
    const runs = [one, other].map((side) => make("a", { href: inSite(`_runs/${side.run}.html#code`) }, side.label));
    const diffs = await Promise.all(pairFiles(one, other).map(fileDiff));
    return [note(diffs.length ? "" : "No file differs. ", "In full: ", runs[0], " and ", runs[1], "."), ...diffs];
  }

  // A baseline has no script to set against another, so each side's file is shown whole.
  async function wholeCode(both) {
    const shown = both.map(async ({ label, files: [file] }) => {
      const text = await textOf(file);
      const body = text ? make("pre", { className: "code", tabIndex: 0 }, text) : note("Its code is not on this site.");
      return titled(file ? `${label}: ${file.path}` : label, body);
    });
    return [note("The baseline is part of the operation’s definition."), ...(await Promise.all(shown))];
  }

  // Among the rivals of one side: the same implementation as before, or else the best.
  function rivalOf(chosen, before) {
    const rivals = sides.filter((side, index) => index !== chosen && side.cohort === sides[chosen].cohort);
    const isAlike = (side) => side.group === sides[chosen].group;
    const wishes = [(side) => side === before, (side) => side.label === before?.label, (side) => isAlike(side) && side.run, isAlike];
    const found = wishes.map((wish) => rivals.find(wish)).find(Boolean) ?? rivals[0];
    return found ? sides.indexOf(found) : Math.min(Number(!chosen), sides.length - 1);
  }

  function show() {
    const missing = ["a", "b"].map(recall).filter((name) => name && named(name) < 0);
    const a = Math.max(named(recall("a")), 0);
    const b = named(recall("b")) >= 0 ? named(recall("b")) : rivalOf(a);
    [pickers[0].value, pickers[1].value] = [a, b];
    const pair = pairs.find((each) => a !== b && each.sides.includes(a) && each.sides.includes(b));
    showSpeed(a, b, pair);
    showReasons(a, b, pair);
    if (missing.length) place("speed").prepend(make("p", { className: "notice outdated" }, `This page no longer has ${missing.join(" or ")}, so it shows another.`));
    showDifferences("packages", "packages", sides[a], sides[b]);
    showDifferences("machine", "facts", sides[a], sides[b]);
    showCode(sides[a], sides[b]);
  }

  form.onchange = ({ target }) => {
    const other = pickers.find((picker) => picker !== target);
    other.value = rivalOf(Number(target.value), sides[other.value]);
    remember("a", sides[pickers[0].value].ids[0], { asStep: true });
    remember("b", sides[pickers[1].value].ids[0]);
    show();
  };
  all("[data-scripted]").forEach((part) => (part.hidden = part.dataset.scripted === "no"));
  followAddress(show);
}
