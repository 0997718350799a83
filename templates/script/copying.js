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

function copyButton(label, text) {
  const button = make("button", { type: "button", className: "copy", ariaLive: "polite" }, label);
  button.onclick = async () => {
    button.textContent = (await copy(text())) ? "Copied" : "Not copied";
    setTimeout(() => (button.textContent = label), 1500);
  };
  return button;
}

function addCopyButtons() {
  for (const pre of all("pre.code, pre.command")) {
    const links = pre.closest(".cell")?.querySelector(".links");
    if (links) {
      links.append(copyButton("Copy code", () => pre.textContent));
    } else {
      const box = make("div", { className: "copyable" });
      pre.replaceWith(box);
      box.append(pre, copyButton("Copy", () => pre.textContent));
    }
  }
  for (const place of all("[data-embed]")) {
    const picture = inMarkdown(place.querySelector("a").href);
    place.append(copyButton("Copy Markdown", () => `[![${place.dataset.embed}](${picture})](${inMarkdown(pageAddress())})`));
  }
}

const pageAddress = () => location.href.replace(/[?#].*/, "");
const inMarkdown = (url) => url.replaceAll("(", "%28").replaceAll(")", "%29");

// The builder does not know where the site will be published.
function showAddresses() {
  const address = pageAddress();
  const quoted = /^[\w%+,./:=@-]+$/.test(address) ? address : `'${address.replaceAll("'", "'\\''")}'`;
  for (const place of all("[data-address]")) place.textContent = quoted;
  for (const place of all("[data-in-site]")) place.textContent = inMarkdown(new URL(`../${place.textContent}`, assets).href);
}
