// Asks a switch or a controller, and gives either's answers the same shape.

export class Unauthorized extends Error {}

async function get(path, token) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { headers, signal: AbortSignal.timeout(10000) });
  if (response.status === 401) throw new Unauthorized();
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

// A switch alone knows its ports, but not what is behind them.
function around(own) {
  const peer = (port) => `port ${port.name}`;
  const treeOf = (job) => ({
    root: job.parent ?? own.name,
    aggregators: [{ node: own.name, id: job.id }],
    flows: job.ranks.map((rank) => [`port ${rank.port}`, own.name]),
  });
  const names = [...new Set(own.jobs.map((job) => job.name))];
  const named = (name) => own.jobs.filter((job) => job.name === name);
  return {
    subject: `switch ${own.name}`,
    nodes: [{ name: own.name, role: "switch" }, ...own.ports.map((port) => ({ name: peer(port), role: "host" }))],
    links: own.ports.map((port) => ({
      ends: [own.name, peer(port)],
      ports: [port.name, null],
      rate_bps: port.rate_bps || port.speed_bps,
      up: port.link_up,
    })),
    jobs: names.map((name) => ({
      ...named(name).at(-1),
      trees: named(name).filter((job) => job.state === "running").map(treeOf),
    })),
    switches: new Map([[own.name, own]]),
  };
}

async function ofController(switches, token) {
  const [{ nodes, links }, { jobs }, { trees }] = await Promise.all(
    ["fabric", "jobs", "trees"].map((route) => get(`v1/${route}`, token)),
  );
  const inUse = (job) => trees.filter((tree) => tree.job_id === job.id && tree.plan === (job.plan_in_use || job.plan));
  return {
    subject: `controller of ${nodes.length} nodes`,
    nodes,
    links,
    jobs: jobs.map((job) => ({ ...job, world: job.hosts?.length, trees: inUse(job) })),
    switches: new Map(Object.entries(switches)),
  };
}

export async function read(token) {
  const overview = await get("v1/overview", token);
  return overview.switches ? ofController(overview.switches, token) : around(overview);
}

// How fast a counter of one switch has grown between two readings, by that switch's own clock.
export function growth(now, before, node, counterIn) {
  const [later, earlier] = [now, before].map((reading) => reading?.switches.get(node));
  const seconds = later?.uptime_seconds - earlier?.uptime_seconds;
  return seconds > 0 ? Math.max(0, (counterIn(later) - counterIn(earlier)) / seconds || 0) : 0;
}

// Each direction of each link, as the switch at its start or else the one at its end has counted it.
export function directions(now, before) {
  return now.links.flatMap((link) =>
    [0, 1].map((side) => {
      const portAt = (end) => (own) => own?.ports.find((port) => port.name === link.ports[end]);
      const bps = (end, counter) => 8 * growth(now, before, link.ends[end], (own) => portAt(end)(own)?.[counter]);
      const [from, to] = [link.ends[side], link.ends[1 - side]];
      const queue = portAt(side)(now.switches.get(from));
      const sent = queue ? bps(side, "tx_bytes") : bps(1 - side, "rx_bytes");
      const capacity = queue?.rate_bps || link.rate_bps;
      return { from, to, up: link.up, bps: sent, load: capacity ? sent / capacity : null, queue };
    }),
  );
}
