// Without case, accents or separators, so that `rms norm` is `RMSNorm` and `rms_norm`.
const bare = (text) => text.normalize("NFKD").toLowerCase().replaceAll("++", "pp").replace(/[^\p{L}\p{N}]/gu, "");

// The word with one letter added, left out, changed, or swapped with the next. Digits stay.
function withTypo(word) {
  if (word.replace(/\d/g, "").length < 4) return new RegExp(word);
  const forms = [...word].flatMap((letter, at, letters) => {
    if (/\d/.test(letter)) return [];
    const [before, after] = [letters.slice(0, at).join(""), letters.slice(at + 1)];
    const swapped = before + (after[0] ?? "") + letter + after.slice(1).join("");
    const rest = after.join("");
    return [`${before}\\p{L}${word.length > 4 ? "?" : ""}${rest}`, `${before}\\p{L}${letter}${rest}`, swapped];
  });
  // With a typo, a short word is a part of too many others.
  return new RegExp(word.length > 4 ? forms.join("|") : `\\b(?:${forms.join("|")})\\b`, "u");
}

// Each entry of the index is [kind, title, address, a line to show, further words].
function matches(index, query) {
  const wanted = words(query).map(bare).filter(Boolean);
  const whole = wanted.join("");
  const find = (pattern) => {
    const [each, together] = [wanted.map(pattern), pattern(whole)];
    const holds = (text) => together.test(text) || each.every((word) => word.test(text));
    const [isAll, isStart] = ["$", ""].map((end) => new RegExp(`^(?:${together.source})${end}`, "u"));
    const score = ([kind, title]) => {
      if (kind === "Package") return -1;
      const name = bare(title);
      return 8 * isAll.test(name) + isStart.test(name) / 4 + ({ Workload: 0, Operation: 3.5 }[kind] ?? 2) + holds(name);
    };
    const line = ([kind, , , shown, further]) => {
      if (kind !== "Package") return shown;
      const named = further.split(" ").filter((name) => each.some((word) => word.test(bare(name))));
      return [named.join(", "), shown].filter(Boolean).join(" · ");
    };
    return index
      .filter((entry) => holds((entry.text ??= searchedText(entry))))
      .filter((entry) => entry[0] !== "Package" || each.some((word) => word.test(words(entry[4]).map(bare).join(" "))))
      .sort((a, b) => score(b) - score(a))
      .map((entry) => ({ entry, line: line(entry) }));
  };
  const exact = find((word) => new RegExp(word));
  return exact.length ? exact : find(withTypo);
}

function searchedText([kind, title, , line, further]) {
  return [bare(title), ...words(`${kind} ${line} ${further}`).map(bare)].join(" ");
}

function searchDialog() {
  const input = make("input", { type: "search", ariaLabel: "Search", placeholder: "Operations, pages, tags, packages, workloads" });
  const list = make("ul");
  const status = make("p", { role: "status" }, "Loading…");
  const dialog = make("dialog", { className: "search", ariaLabel: "Search" }, input, list, status);
  const item = ({ entry: [kind, title, address], line }) =>
    make("li", {}, make("a", { href: new URL(`../${address}`, assets) }, make("span", {}, title), make("small", {}, kind), make("small", {}, line)));

  let loading;
  function load() {
    loading ??= loadScript(new URL("search-index.js", assets)).catch(() => {}).then(() => {
      loading = null;
      if (window.siteSearch) show();
      else status.textContent = "The search index could not be loaded. Type to try again.";
    });
  }

  function show() {
    if (!window.siteSearch) return load();
    const found = matches(window.siteSearch, input.value);
    list.replaceChildren(...found.slice(0, 30).map(item));
    const count = `${found.length} result${found.length === 1 ? "" : "s"}${found.length > 30 ? ", the first 30 shown" : ""}`;
    status.textContent = found.length ? `${count} · ↑ ↓ to choose, Enter to open, Esc to close` : "Nothing matches.";
  }

  input.oninput = show;
  input.onfocus = () => window.siteSearch || load();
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
  document.body.append(dialog);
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
