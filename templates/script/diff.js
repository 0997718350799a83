// Two texts as rows of [line number, line number], where null stands for a line that one lacks.
function alignLines(a, b) {
  let start = 0;
  while (start < a.length && a[start] === b[start]) start++;
  let [n, m] = [a.length - start, b.length - start];
  while (n && m && a[start + n - 1] === b[start + m - 1]) [n, m] = [n - 1, m - 1];
  // The length of the longest common subsequence from each place on. Huge changes go without.
  const common = n * m <= 16e6 ? Array.from({ length: n + 1 }, () => new Uint16Array(m + 1)) : null;
  const same = (i, j) => a[start + i] === b[start + j];
  for (let i = n - 1; common && i >= 0; i--) {
    for (let j = m - 1; j >= 0; j--) common[i][j] = same(i, j) ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
  }
  const rows = Array.from({ length: start }, (_, line) => [line, line]);
  let [i, j] = [0, 0];
  while (i < n || j < m) {
    const [removed, added] = [[], []];
    while ((i < n || j < m) && !(common && i < n && j < m && same(i, j))) {
      if (j === m || (i < n && (!common || common[i + 1][j] >= common[i][j + 1]))) removed.push(start + i++);
      else added.push(start + j++);
    }
    for (let k = 0; k < Math.max(removed.length, added.length); k++) rows.push([removed[k] ?? null, added[k] ?? null]);
    if (i < n && j < m) rows.push([start + i++, start + j++]);
  }
  while (start + i < a.length) rows.push([start + i++, start + j++]);
  return rows;
}

function diffTable(before, after) {
  const [a, b] = [before, after].map((text) => (text ? text.replace(/\n$/, "").split("\n") : []));
  const rows = alignLines(a, b);
  const differs = rows.map(([i, j]) => i === null || j === null || a[i] !== b[j]);
  const isNear = (row) => differs.slice(Math.max(row - 3, 0), row + 4).includes(true);
  const body = make("tbody");
  const half = (lines, index, className) =>
    index === null ? [make("td"), make("td")] : [make("td", { className: "n" }, index + 1), make("td", { className }, lines[index])];
  rows.forEach(([i, j], row) => {
    if (isNear(row)) body.append(make("tr", {}, ...half(a, i, differs[row] ? "removed" : ""), ...half(b, j, differs[row] ? "added" : "")));
    else if (!row || isNear(row - 1)) body.append(make("tr", { className: "gap" }, make("td", { colSpan: 4 }, "⋯ the same in both")));
  });
  const columns = ["n", "", "n", ""].map((className) => make("col", { className }));
  return make("table", { className: "diff" }, make("colgroup", {}, ...columns), body);
}
