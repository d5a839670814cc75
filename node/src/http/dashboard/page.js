// Data from the node enters the page only as a text node or a property, never as markup.

const POLL_INTERVAL_MS = 1000;
const REQUEST_TIMEOUT_MS = 5000;
const ROUTEES_SHOWN = 12;

function element(tag, className, ...children) {
  const created = Object.assign(document.createElement(tag), { className });
  created.append(...children);
  return created;
}

const faint = (text) => element("p", "faint", text);
const number = (value) => Math.round(value).toLocaleString("en");
const show = (id, ...children) => document.getElementById(id).replaceChildren(...children);

function table(headings, rows) {
  if (rows.length === 0) return faint("None.");
  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  return element("table", "", row("th", headings), ...rows.map((cells) => row("td", cells)));
}

/** Turns totals into rates, by comparing the totals of one poll with those of the poll before. */
class Rates {
  #totals = new Map();
  #time = performance.now();

  constructor(previous) {
    this.previousTotals = previous?.#totals ?? new Map();
    this.seconds = previous ? (this.#time - previous.#time) / 1000 : 1;
  }

  /** Records the total of the series that `names` identifies, and returns its rate. */
  perSecond(names, total) {
    const key = JSON.stringify(names);
    this.#totals.set(key, total);
    return Math.max(0, total - (this.previousTotals.get(key) ?? total)) / this.seconds;
  }
}

function memberCard(member) {
  const list = (label, names) => faint(`${label}: ${names.join(", ") || "none"}`);
  const address = element("h3", "", member.address + (member.self ? " (this node)" : ""));
  const head = element("div", "row", address, element("span", member.status, member.status));
  const roles = list("roles", member.roles);
  const kinds = list("kinds", member.kinds);
  const silence = member.answering ? [] : [element("p", "unreachable", "does not answer this node")];
  return element("div", "card member", head, ...silence, roles, kinds);
}

function routeeRow(routee, maxDepth) {
  const bar = Object.assign(element("meter", ""), { max: maxDepth, value: routee.depth });
  const depth = element("span", "", `depth ${number(routee.depth)}`);
  const rate = element("span", "", `${number(routee.rate)}/s`);
  return Object.assign(element("div", "routee", bar, depth, rate), { title: routee.path });
}

function nodeColumn(node, routees, maxDepth) {
  const rows = routees.slice(0, ROUTEES_SHOWN).map((routee) => routeeRow(routee, maxDepth));
  if (routees.length > ROUTEES_SHOWN) {
    rows.push(faint(`and ${number(routees.length - ROUTEES_SHOWN)} more`));
  }
  return element("div", "", faint(node), ...rows);
}

function routerCard(router, rates) {
  const routees = router.routees.map((routee) => ({
    ...routee,
    rate: rates.perSecond([routee.node, routee.path], routee.handled),
  }));
  // The scale goes up to at least 4, so that a single message does not fill a bar.
  const maxDepth = routees.reduce((max, routee) => Math.max(max, routee.depth), 4);
  const byNode = [...Map.groupBy(routees, (routee) => routee.node)];
  const columns = byNode.map(([node, nodeRoutees]) => nodeColumn(node, nodeRoutees, maxDepth));
  const rate = routees.reduce((sum, routee) => sum + routee.rate, 0);
  const summary = `${router.strategy} · ${number(routees.length)} routees · ${number(rate)}/s`;
  const head = element("div", "row", element("h3", "", router.path), faint(summary));
  return element("div", "card router", head, element("div", "cards", ...columns));
}

function shardRow({ name, shards, owners }) {
  const moving = Object.values(owners).reduce((left, count) => left - count, shards);
  const ownerText = ([node, count]) => (shards > 1 ? `${node}: ${count}` : node);
  const ownersText = Object.entries(owners).map(ownerText).join(" · ");
  return [name, shards > 1 ? number(shards) : "singleton", ownersText, number(moving)];
}

function dispatcherRow(name, { actors, depth, messages }, rates) {
  return [name, number(actors), number(depth), number(rates.perSecond([name], messages))];
}

function incidentTable(incidents, lastHeading) {
  const ago = (seconds) => (seconds < 120 ? `${seconds} s ago` : `${number(seconds / 60)} min ago`);
  const rows = incidents.map(({ seconds_ago, actor, what }) => [ago(seconds_ago), actor, what]);
  return table(["When", "Actor", lastHeading], rows);
}

function leaderText({ voters, leader }) {
  if (voters.length === 0) return "";
  return leader ? `(led by ${leader})` : "(no leader)";
}

function render({ members }, { routers }, quorum, activity, rates) {
  const thisNode = members.find((member) => member.self);
  document.title = `Airside · ${thisNode.address}`;
  show("identity", `cluster ${activity.cluster}, as seen from ${thisNode.address}`);
  show("members", ...members.map(memberCard));
  const routerCards = routers.map((router) => routerCard(router, rates));
  show("routers", ...(routerCards.length ? routerCards : [faint("None.")]));
  show("leader", leaderText(quorum));
  show("shards", table(["Type", "Shards", "Owners", "Moving"], quorum.types.map(shardRow)));
  const voters = Object.entries(quorum.voter_health);
  show("voters", ...(voters.length ? [table(["Voter", "Health"], voters)] : []));
  const dispatchers = Object.entries(activity.dispatchers);
  const dispatcherRows = dispatchers.map(([name, load]) => dispatcherRow(name, load, rates));
  show("dispatchers", table(["Dispatcher", "Actors", "Depth", "Messages/s"], dispatcherRows));
  show("dead-letter-count", `(${number(activity.dead_letter_count)})`);
  show("dead-letters", incidentTable(activity.dead_letters, "Message"));
  show("restarts", incidentTable(activity.restarts, "Cause"));
}

async function fetchJson(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) });
  return response.json();
}

async function poll(previousRates) {
  const paths = ["members", "routers", "shards", "dashboard/activity"];
  const reports = await Promise.all(paths.map(fetchJson)).catch(() => null);
  const rates = new Rates(previousRates);
  // The next poll is scheduled first, so that an error while rendering does not stop the polling.
  setTimeout(poll, POLL_INTERVAL_MS, rates);
  document.body.classList.toggle("stale", !reports);
  if (reports) {
    show("connection", element("span", "up", "live"));
    render(...reports, rates);
  } else {
    show("connection", element("span", "unreachable", "this node does not answer"));
  }
}

poll();
