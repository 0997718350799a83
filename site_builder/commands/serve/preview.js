// Reloads the page when the site changes, and shows the running cell and the problems.
(() => {
  const version = document.currentScript.dataset.version;
  const host = document.createElement("aside");
  host.id = "site-builder-preview";
  host.setAttribute("aria-label", "Preview");
  const root = host.attachShadow({ mode: "open" });
  root.innerHTML = `<link rel="stylesheet" href="/.preview/preview.css">
    <details hidden><summary></summary><pre tabindex="0"></pre><ul tabindex="0"></ul></details>`;
  document.body.append(host);
  const [panel, summary, output, list] = ["details", "summary", "pre", "ul"].map((name) =>
    root.querySelector(name),
  );
  let events = null;
  let shownNotices = "";
  let shownErrors = "";

  const counted = (count, noun) => (count ? `${count} ${noun}${count > 1 ? "s" : ""}` : "");

  function item({ text, kind, page }) {
    const element = document.createElement("li");
    element.className = kind;
    element.textContent = `${text} `;
    if (page) {
      const link = element.appendChild(document.createElement("a"));
      link.href = `/${page.split("/").map(encodeURIComponent).join("/")}.html`;
      link.textContent = "Open the page";
    }
    return element;
  }

  function show(view) {
    const errors = view.notices.filter((notice) => notice.kind === "error");
    const warnings = view.notices.length - errors.length;
    const queued = view.activity && view.queued && "your edit will appear when this cell ends";
    const words = [view.activity, queued, counted(errors.length, "error"), counted(warnings, "warning")];
    summary.textContent = words.filter(Boolean).join(" · ");
    panel.hidden = !summary.textContent;
    panel.classList.toggle("failing", errors.length > 0);

    // It opens for news, and otherwise stays as the reader left it.
    const newErrors = errors.length > 0 && JSON.stringify(errors) !== shownErrors;
    if (newErrors || (view.output && !output.textContent)) panel.open = true;
    shownErrors = JSON.stringify(errors);

    const following = output.scrollTop + output.clientHeight >= output.scrollHeight - 8;
    output.hidden = !view.output;
    output.innerHTML = view.output; // The server has escaped it.
    if (following) output.scrollTop = output.scrollHeight;

    list.hidden = view.notices.length === 0;
    if (JSON.stringify(view.notices) !== shownNotices) list.replaceChildren(...view.notices.map(item));
    shownNotices = JSON.stringify(view.notices);
  }

  function disconnect() {
    events?.close();
    events = null;
  }

  function connect() {
    if (events) return;
    events = new EventSource("/.preview/events");
    events.onmessage = ({ data }) => {
      const view = JSON.parse(data);
      if (view.version === version) return show(view);
      disconnect();
      location.reload();
    };
    events.onerror = () => show({ activity: "The preview has stopped", output: "", notices: [] });
  }

  // A browser allows six connections to a host, so tabs that are out of sight hold none.
  const follow = () => (document.hidden ? disconnect() : connect());
  document.addEventListener("visibilitychange", follow);
  addEventListener("beforeunload", () => events && (events.onerror = null));
  follow();
})();
