// Draws the fabric in tiers, with its hosts at the bottom.

import { percent, rate, size, svg } from "./dom.js";

const WIDTH = 1200;
const TIER = 110;
const BOX = { width: 84, height: 28 };

// A node's tier is its distance from a host, and it stands above the middle of what is below it.
function arrange(nodes, links) {
  const neighbours = new Map(nodes.map((node) => [node.name, []]));
  for (const { ends } of links) ends.forEach((end, side) => neighbours.get(end).push(ends[1 - side]));
  const places = new Map();
  const tiers = [];
  const width = Math.max(WIDTH, (BOX.width + 8) * nodes.filter((node) => node.role === "host").length);
  let next = nodes.filter((node) => node.role === "host").map((node) => node.name);
  while (places.size < nodes.length) {
    if (next.length === 0) next = nodes.map((node) => node.name).filter((name) => !places.has(name));
    const middle = (name) => {
      const below = neighbours.get(name).filter((each) => places.has(each));
      return below.reduce((sum, each) => sum + places.get(each).x, 0) / below.length || 0;
    };
    const tier = next.toSorted((a, b) => middle(a) - middle(b));
    tier.forEach((name, index) => places.set(name, { x: ((index + 0.5) * width) / tier.length, y: -TIER * tiers.length }));
    tiers.push(tier);
    next = [...new Set(tier.flatMap((name) => neighbours.get(name)))].filter((name) => !places.has(name));
  }
  const height = TIER * (tiers.length - 1) + 2 * BOX.height;
  return { places, viewBox: `0 ${BOX.height - height} ${width} ${height}` };
}

function levelOf({ up, bps, load }) {
  if (!up) return "down";
  if (load === null ? bps < 1e5 : load < 0.01) return "idle";
  return load >= 0.9 ? "full" : load >= 0.5 ? "busy" : "light";
}

function along(from, to, share) {
  return { x: from.x + (to.x - from.x) * share, y: from.y + (to.y - from.y) * share };
}

function line(from, to, kind, ...children) {
  return svg("line", { x1: from.x, y1: from.y, x2: to.x, y2: to.y, class: kind }, ...children);
}

function half(direction, places) {
  const [from, to] = [places.get(direction.from), places.get(direction.to)];
  const depth = direction.queue?.depth_bytes ?? 0;
  const facts = [rate(direction.bps), direction.load !== null && percent(direction.load), depth > 0 && `${size(depth)} queued`];
  const title = () => svg("title", {}, `${direction.from} → ${direction.to}: ${facts.filter(Boolean).join(", ")}`);
  const drawn = [line(from, along(from, to, 0.5), levelOf(direction), title())];
  if (depth > 0) {
    const { x, y } = along(from, to, 0.3);
    const r = 3 + 9 * Math.sqrt(Math.min(1, depth / direction.queue.limit_bytes));
    drawn.push(svg("circle", { cx: x, cy: y, r, class: levelOf(direction) }, title()));
  }
  return drawn;
}

function box(node, { x, y }, isSlow) {
  const kinds = [node.role, node.answers === false && "silent", isSlow && "slow"];
  const label = node.name.length > 12 ? `${node.name.slice(0, 11)}…` : node.name;
  return svg(
    "g",
    { class: kinds.filter(Boolean).join(" ") },
    svg("title", {}, node.problem || node.name),
    svg("rect", { x: x - BOX.width / 2, y: y - BOX.height / 2, ...BOX, rx: node.role === "host" ? 14 : 4 }),
    svg("text", { x, y }, label),
  );
}

export function drawFabric(element, reading, directions, slowHosts, tree) {
  const { places, viewBox } = arrange(reading.nodes, reading.links);
  const hops = (tree?.flows ?? []).flatMap((path) => path.slice(1).map((to, index) => [path[index], to]));
  element.setAttribute("viewBox", viewBox);
  element.replaceChildren(
    ...hops.map(([from, to]) => line(places.get(from), places.get(to), "tree")),
    ...directions.flatMap((direction) => half(direction, places)),
    ...reading.nodes.map((node) => box(node, places.get(node.name), slowHosts.has(node.name))),
  );
}
