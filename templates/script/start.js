all("table[data-sort]").forEach(sortable);
if (matchMedia("(max-width: 40rem)").matches) all("h1, .entry, .figures td:first-child, .matrix th, .fastest").forEach(breakAtUnderscores);
new Set(all("[data-filter]").map((input) => input.dataset.filter)).forEach(filterable);
all("#sides").forEach(sideBySide);
showAddresses();
addCopyButtons();
addSearch();
unfoldForPrint();
followLinks();
