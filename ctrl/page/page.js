// Reads once a second, and shows what it has read.

import { drawFabric } from "./fabric.js";
import { dropsTable, findStragglers, jobsTable, linksTable, memoryTable, stragglersTable } from "./panels.js";
import { Unauthorized, directions, read } from "./source.js";

const INTERVAL_MS = 1000;
const byId = (id) => document.getElementById(id);

let now = null;
let before = null;
let pointed = null;

// Remove the token from the address, so that it stays out of the browser's history.
const given = new URLSearchParams(location.hash.slice(1)).get("token");
if (given !== null) {
  sessionStorage.token = given;
  history.replaceState(null, "", location.pathname);
}

function show() {
  const loads = directions(now, before);
  const stragglers = findStragglers(now);
  const [jobId, index] = pointed?.split("/").map(Number) ?? [];
  const tree = now.jobs.find((job) => job.id === jobId)?.trees[index];
  byId("subject").textContent = now.subject;
  drawFabric(byId("fabric"), now, loads, new Set(stragglers.map((each) => each.host)), tree);
  byId("jobs").replaceChildren(jobsTable(now, before, pointed));
  byId("stragglers").replaceChildren(stragglersTable(stragglers));
  byId("links").replaceChildren(linksTable(loads));
  byId("memory").replaceChildren(memoryTable(now));
  byId("drops").replaceChildren(dropsTable(now, before));
}

function say(text, isTrouble) {
  byId("state").textContent = text;
  byId("state").classList.toggle("trouble", isTrouble);
  byId("panels").classList.toggle("stale", isTrouble);
}

async function refresh() {
  try {
    if (!document.hidden || now === null) {
      [before, now] = [now, await read(sessionStorage.token)];
      show();
      byId("panels").hidden = false;
      say("Live", false);
    }
  } catch (error) {
    if (error instanceof Unauthorized) {
      byId("login").hidden = false;
      say(sessionStorage.token ? "The token is wrong" : "A token is needed", true);
      return;
    }
    say(`No answer: ${error.message}`, true);
  }
  setTimeout(refresh, INTERVAL_MS);
}

function point(key) {
  if (key === pointed) return;
  pointed = key;
  show();
}

byId("jobs").addEventListener("mousemove", (event) => point(event.target.closest("tr")?.dataset.tree ?? null));
byId("jobs").addEventListener("mouseleave", () => point(null));
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.token = byId("token").value;
  byId("login").hidden = true;
  refresh();
});
refresh();
