all("table[data-sort]").forEach(sortable);
new Set(all("[data-filter]").map((input) => input.dataset.filter)).forEach(filterable);
all("#sides").forEach(sideBySide);
showAddresses();
addCopyButtons();
addSearch();
unfoldForPrint();
followLinks();
