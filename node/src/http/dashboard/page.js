// Everything from the node goes into the page as a text node or a property, never as markup.

const PERIOD_MS = 1000;
const PATIENCE_MS = 5000;
const ROUTEES_SHOWN = 12;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

const faint = (text) => element("p", "faint", text);
const number = (value) => Math.round(value).toLocaleString("en");
const show = (id, ...children) => document.getElementById(id).replaceChildren(...children);

function table(heads, rows) {
  if (rows.length === 0) return faint("None.");
  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  return element("table", "", row("th", heads), ...rows.map((cells) => row("td", cells)));
}

/** Turns totals into rates, by comparing each snapshot with the one before. */
class Rates {
  #totals = new Map();
  #time = performance.now();

  constructor(earlier) {
    this.before = earlier?.#totals ?? new Map();
    this.seconds = earlier ? (this.#time - earlier.#time) / 1000 : 1;
  }

  of(names, total) {
    const key = JSON.stringify(names);
    this.#totals.set(key, total);
    return Math.max(0, total - (this.before.get(key) ?? total)) / this.seconds;
  }
}

function memberCard(member) {
  const list = (label, names) => faint(`${label}: ${names.join(", ") || "none"}`);
  const address = element("h3", "", member.address + (member.self ? " (this node)" : ""));
  const head = element("div", "row", address, element("span", member.status, member.status));
  return element("div", "card member", head, list("roles", member.roles), list("kinds", member.kinds));
}

function routeeRow(routee, deepest) {
  const bar = Object.assign(element("meter", ""), { max: deepest, value: routee.depth });
  const depth = element("span", "", `depth ${number(routee.depth)}`);
  const row = element("div", "routee", bar, depth, element("span", "", `${number(routee.rate)}/s`));
  return Object.assign(row, { title: routee.path });
}

function routerCard(router, rates) {
  const routees = router.routees.map((it) => ({ ...it, rate: rates.of([it.node, it.path], it.handled) }));
  const deepest = routees.reduce((most, routee) => Math.max(most, routee.depth), 4);
  const nodes = [...Map.groupBy(routees, (routee) => routee.node)].map(([node, own]) => {
    const rows = own.slice(0, ROUTEES_SHOWN).map((routee) => routeeRow(routee, deepest));
    if (own.length > ROUTEES_SHOWN) rows.push(faint(`and ${number(own.length - ROUTEES_SHOWN)} more`));
    return element("div", "", faint(node), ...rows);
  });
  const rate = routees.reduce((sum, routee) => sum + routee.rate, 0);
  const summary = faint(`${router.strategy} · ${number(routees.length)} routees · ${number(rate)}/s`);
  const head = element("div", "row", element("h3", "", router.path), summary);
  return element("div", "card router", head, element("div", "cards", ...nodes));
}

function shardRow({ name, shards, owners }) {
  const moving = Object.values(owners).reduce((left, count) => left - count, shards);
  const places = Object.entries(owners).map(([node, count]) => (shards > 1 ? `${node}: ${count}` : node));
  return [name, shards > 1 ? number(shards) : "singleton", places.join(" · "), number(moving)];
}

function incidents(list, head) {
  const ago = (seconds) => (seconds < 120 ? `${seconds} s ago` : `${number(seconds / 60)} min ago`);
  return table(["When", "Actor", head], list.map((it) => [ago(it.seconds_ago), it.actor, it.what]));
}

function render({ members }, { routers }, quorum, activity, rates) {
  const me = members.find((member) => member.self);
  document.title = `Airside · ${me.address}`;
  show("identity", `cluster ${activity.cluster}, as seen from ${me.address}`);
  show("members", ...members.map(memberCard));
  show("routers", ...(routers.length ? routers.map((router) => routerCard(router, rates)) : [faint("None.")]));
  show("leader", quorum.voters.length ? `(${quorum.leader ? `led by ${quorum.leader}` : "no leader"})` : "");
  show("shards", table(["Type", "Shards", "Owners", "Moving"], quorum.types.map(shardRow)));
  const load = ([name, it]) => [name, ...[it.actors, it.depth, rates.of([name], it.messages)].map(number)];
  show("dispatchers", table(["Dispatcher", "Actors", "Depth", "Messages/s"], Object.entries(activity.dispatchers).map(load)));
  show("dead-letter-count", `(${number(activity.dead_letter_count)})`);
  show("dead-letters", incidents(activity.dead_letters, "Message"));
  show("restarts", incidents(activity.restarts, "Cause"));
}

async function poll(earlier) {
  const get = async (path) => (await fetch(path, { signal: AbortSignal.timeout(PATIENCE_MS) })).json();
  const reports = await Promise.all(["members", "routers", "shards", "dashboard/activity"].map(get)).catch(() => null);
  const rates = new Rates(earlier);
  setTimeout(poll, PERIOD_MS, rates);
  document.body.classList.toggle("stale", !reports);
  show("connection", reports ? element("span", "up", "live") : element("span", "unreachable", "this node does not answer"));
  if (reports) render(...reports, rates);
}

poll();
