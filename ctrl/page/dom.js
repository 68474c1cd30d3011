// Elements and quantities. Whatever a user may have named becomes text, never markup.

function filled(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function row(cells, attributes = {}) {
  return html("tr", attributes, ...cells.map((cell) => html("td", {}, cell)));
}

export function table(headings, rows, otherwise) {
  if (rows.length === 0) return html("p", { class: "nothing" }, otherwise);
  return html("table", {}, html("tr", {}, ...headings.map((text) => html("th", {}, text))), ...rows);
}

export function bar(share, text = percent(share)) {
  const level = html("span");
  level.style.width = percent(Math.min(share, 1));
  return html("span", {}, html("span", { class: "bar" }, level), text);
}

export function percent(share) {
  return `${Math.round(100 * share)}%`;
}

function scaled(value, step, units) {
  const power = Math.min(Math.floor(Math.log(Math.max(value, 1)) / Math.log(step)), units.length - 1);
  const number = value / step ** power;
  return `${number.toFixed(number < 10 && power > 0 ? 1 : 0)} ${units[power]}`;
}

export const size = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
export const rate = (bps) => scaled(bps, 1000, ["bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s"]);
