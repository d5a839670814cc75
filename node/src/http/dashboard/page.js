// Polls the node, and shows its reports.

import { showCharts } from "./charts.js";
import { showActors, showMembers, showProblems, showShards } from "./cluster.js";
import { Rates, element, faint, number, show, table } from "./elements.js";
import { showRouters } from "./routers.js";

const POLL_INTERVAL_MS = 1000;
const REQUEST_TIMEOUT_MS = 5000;
const ACTORS_SHOWN = 6;

/** The token is kept only in memory, so a reload forgets it. */
let token = "";
let rates;

async function fetchJson(path) {
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { headers, signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) });
  return response.json();
}

function incidentTable(incidents, lastHeading) {
  const ago = (seconds) => (seconds < 120 ? `${seconds} s ago` : `${number(seconds / 60)} min ago`);
  const rows = incidents.map(({ seconds_ago, actor, what }) => [ago(seconds_ago), actor, what]);
  return table(["When", "Actor", lastHeading], rows);
}

function showActivity(activity) {
  showCharts(activity.history);
  const row = ([name, { actors, depth, messages }]) => [name, number(actors), number(depth), number(rates.perSecond([name], messages))];
  show("dispatchers", table(["Dispatcher", "Actors", "Depth", "Messages/s"], Object.entries(activity.dispatchers).map(row)));
  show("dead-letter-count", `(${number(activity.dead_letter_count)})`);
  show("dead-letters", incidentTable(activity.dead_letters, "Message"));
  show("restarts", incidentTable(activity.restarts, "Cause"));
}

async function refreshNode() {
  const paths = ["members", "routers", "shards", "dashboard/activity"];
  const reports = await Promise.all(paths.map(fetchJson)).catch(() => null);
  document.body.classList.toggle("stale", !reports);
  show("connection", reports ? element("span", "up", "live") : element("span", "unreachable", "this node does not answer"));
  if (!reports) return;
  const [members, routers, quorum, activity] = reports;
  const thisNode = members.members.find((member) => member.self);
  document.title = `Airside · ${thisNode.address}`;
  show("identity", `cluster ${activity.cluster}, as seen from ${thisNode.address}`);
  rates = new Rates(rates);
  showMembers(members, quorum);
  showShards(quorum);
  showRouters(routers, rates);
  showActivity(activity);
}

async function refreshActors() {
  const report = await fetchJson(`actors?sort=busy&limit=${ACTORS_SHOWN}`);
  document.getElementById("token-form").hidden = !report.error;
  if (report.error) {
    show("actors", token ? faint(report.error) : "");
  } else {
    showActors(report);
  }
}

/** Calls `refresh` again and again. The parts refresh apart, because a slow member delays some. */
async function keepRefreshing(refresh) {
  await refresh().catch(console.warn);
  setTimeout(keepRefreshing, POLL_INTERVAL_MS, refresh);
}

document.getElementById("token-form").addEventListener("submit", (event) => {
  event.preventDefault();
  // A header cannot hold other characters, and every later request would fail.
  token = document.getElementById("token").value.trim().replace(/[^ -~]/g, "?");
});

keepRefreshing(refreshNode);
keepRefreshing(refreshActors);
keepRefreshing(async () => showProblems(await fetchJson("dashboard/problems")));
