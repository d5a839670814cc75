// The routers. Each is one line, which opens to show its routees by node.

import { bar, element, faint, number, show } from "./elements.js";

const ROUTEES_SHOWN = 12;
/** If there are at most this many routers and routees, the routers start out open. */
const FEW_ROUTERS = 3;
const FEW_ROUTEES = 40;

/** Whether the user has opened or closed a router, by its path. */
const choices = new Map();

function routeeRow(routee, maxDepth) {
  const depth = element("span", "", `depth ${number(routee.depth)}`);
  const rate = element("span", "", `${number(routee.rate)}/s`);
  return Object.assign(element("div", "routee", bar(routee.depth, maxDepth), depth, rate), { title: routee.path });
}

function nodeColumn(node, routees, maxDepth) {
  const rows = routees.slice(0, ROUTEES_SHOWN).map((routee) => routeeRow(routee, maxDepth));
  if (routees.length > ROUTEES_SHOWN) {
    rows.push(faint(`and ${number(routees.length - ROUTEES_SHOWN)} more`));
  }
  return element("div", "", faint(node), ...rows);
}

function routerCard(router, rates, startsOpen) {
  const routees = router.routees.map((routee) => ({
    ...routee,
    rate: rates.perSecond([routee.node, routee.path], routee.handled),
  }));
  const total = (field) => number(routees.reduce((sum, routee) => sum + routee[field], 0));
  const byNode = [...Map.groupBy(routees, (routee) => routee.node)];
  const figures = [router.strategy, `${number(routees.length)} routees on ${byNode.length} nodes`, `depth ${total("depth")}`, `${total("rate")}/s`];
  const summary = element("summary", "", element("strong", "", router.path), element("span", "faint", figures.join(" · ")));
  // The scale goes up to at least 4, so that a single message does not fill a bar.
  const maxDepth = routees.reduce((max, routee) => Math.max(max, routee.depth), 4);
  const columns = element("div", "cards");
  const fill = () => columns.replaceChildren(...byNode.map(([node, own]) => nodeColumn(node, own, maxDepth)));
  const card = Object.assign(element("details", "router", summary, columns), { open: choices.get(router.path) ?? startsOpen });
  if (card.open) fill();
  summary.addEventListener("click", () => {
    choices.set(router.path, !card.open);
    fill();
  });
  return card;
}

export function showRouters({ routers }, rates) {
  const routees = routers.reduce((sum, router) => sum + router.routees.length, 0);
  const startsOpen = routers.length <= FEW_ROUTERS && routees <= FEW_ROUTEES;
  const cards = routers.map((router) => routerCard(router, rates, startsOpen));
  show("routers", cards.length ? element("div", "card", ...cards) : faint("None."));
}
