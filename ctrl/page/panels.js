// The tables.

import { bar, html, percent, rate, row, size, table } from "./dom.js";
import { growth } from "./source.js";

const MOST_ROWS = 8;

const partOf = (aggregator) => (own) => own?.jobs.find((job) => job.id === aggregator.id);

// A tree's share is measured: its part of the chunks that the job has finished since the last look.
export function jobsTable(now, before, pointed) {
  const rows = now.jobs.flatMap((job) => {
    const state = job.failure || job.problem ? html("span", { class: "trouble" }, job.failure || job.problem) : job.state;
    const speeds = job.trees.map(({ aggregators: [top] }) =>
      growth(now, before, top.node, (own) => partOf(top)(own)?.chunks_closed),
    );
    const whole = speeds.reduce((sum, speed) => sum + speed, 0);
    const treeRow = (tree, index) => {
      const key = `${job.id}/${index}`;
      const lead = index === 0 ? [job.name, `${job.world}`, state] : ["", "", ""];
      const share = whole > 0 ? bar(speeds[index] / whole) : "idle";
      const planned = tree.share === undefined ? "" : percent(tree.share);
      const cells = [...lead, tree.root, share, planned, rate(8 * speeds[index] * job.chunk_bytes)];
      return row(cells, { "data-tree": key, class: key === pointed ? "pointed" : "" });
    };
    return job.trees.length > 0 ? job.trees.map(treeRow) : [row([job.name, `${job.world ?? ""}`, state, "", "", "", ""])];
  });
  return table(["Job", "Ranks", "State", "Tree's root", "Share", "Planned", "Rate"], rows, "No jobs");
}

// A rank has a parent in each tree. Show the greatest lateness that any of them measured.
export function findStragglers(now) {
  return now.jobs.flatMap((job) => {
    const seen = job.trees
      .flatMap((tree) => tree.aggregators)
      .flatMap((aggregator) => partOf(aggregator)(now.switches.get(aggregator.node))?.ranks ?? [])
      .filter((rank) => rank.straggles && !rank.aggregator)
      .toSorted((a, b) => a.lateness_seconds - b.lateness_seconds);
    const worst = new Map(seen.map((rank) => [rank.rank, rank]));
    return [...worst.values()].reverse().map((rank) => ({ ...rank, job: job.name, host: job.hosts?.[rank.rank] ?? `port ${rank.port}` }));
  });
}

export function stragglersTable(stragglers) {
  const cells = (each) => [each.job, `${each.rank}`, each.host, `${(1e3 * each.lateness_seconds).toFixed(1)} ms`, `slow ${each.straggles}`];
  return table(["Job", "Rank", "Where", "Late by", "Cause"], stragglers.map((each) => row(cells(each))), "Every rank is on time");
}

export function linksTable(directions) {
  const cells = ({ from, to, up, bps, load, queue }) => [
    `${from} → ${to}`,
    !up ? html("span", { class: "trouble" }, "down") : load === null ? "" : bar(load),
    rate(bps),
    queue ? size(queue.depth_bytes) : "",
    `${queue?.marked ?? ""}`,
  ];
  const rows = directions
    .filter((each) => !each.up || each.bps > 0)
    .toSorted((a, b) => a.up - b.up || b.load - a.load || b.bps - a.bps)
    .slice(0, MOST_ROWS)
    .map((each) => row(cells(each)));
  return table(["Link", "Load", "Rate", "Queue", "ECN marks"], rows, "All links are idle");
}

export function memoryTable(now) {
  const rows = [...now.switches]
    .filter(([, { memory }]) => memory.slot_bytes > 0)
    .map(([name, { memory }]) => {
      const part = (bytes) => bar(bytes / memory.slot_bytes, size(bytes));
      return row([name, size(memory.slot_bytes), part(memory.slot_bytes_reserved), part(memory.slot_bytes_in_use)]);
    });
  return table(["Switch", "All", "Reserved", "In use"], rows, "No switch aggregates");
}

export function dropsTable(now, before) {
  const rows = [...now.switches]
    .flatMap(([name, own]) =>
      Object.entries(own.drops).map(([reason, count]) => ({
        name,
        reason,
        count,
        speed: growth(now, before, name, (each) => each.drops[reason]),
      })),
    )
    .filter((each) => each.count > 0)
    .toSorted((a, b) => b.speed - a.speed || b.count - a.count)
    .slice(0, MOST_ROWS)
    .map((each) => row([each.name, each.reason, `${each.count}`, each.speed.toFixed(0)]));
  return table(["Switch", "Reason", "In all", "A second"], rows, "Nothing was dropped");
}
