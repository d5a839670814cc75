// The problems, the busiest actors, the members and the shards.

import { bar, duration, element, faint, number, show, table } from "./elements.js";

const PROBLEMS_SHOWN = 12;
const NAMES_SHOWN = 3;

function someOf(names) {
  const shown = names.slice(0, NAMES_SHOWN).join(", ");
  return names.length > NAMES_SHOWN ? `${shown} and ${names.length - NAMES_SHOWN} more` : shown;
}

function problemItem({ text, detail, seen_by }) {
  const isAboutItself = seen_by.length === 1 && text.includes(seen_by[0]);
  const notes = [detail, isAboutItself ? null : `seen by ${someOf(seen_by)}`].filter(Boolean);
  return element("li", "", text, " ", element("span", "faint", notes.join(" · ")));
}

export function showProblems({ problems, unanswered }) {
  const items = problems.slice(0, PROBLEMS_SHOWN).map(problemItem);
  if (problems.length > PROBLEMS_SHOWN) {
    items.push(element("li", "", `There are ${number(problems.length - PROBLEMS_SHOWN)} more problems.`));
  }
  for (const [reason, members] of Map.groupBy(unanswered, (member) => member.reason)) {
    const nodes = someOf(members.map((member) => member.node));
    items.push(element("li", "", `The problems of ${nodes} are unknown: ${reason}.`));
  }
  const content = items.length ? element("ul", "", ...items) : "No member reports a problem.";
  show("problems", element("div", items.length ? "card problems" : "card healthy", content));
}

export function showActors({ actors }) {
  const busyText = ({ activity, busy_ms }) => {
    if (!activity) return "–";
    const time = busy_ms < 1 ? "under 1 ms" : duration(busy_ms);
    return activity === "handler" ? time : `${time} (${activity})`;
  };
  const row = (actor) => {
    const { path, node, kind, depth, handled, waits_for } = actor;
    return [path, node, kind, busyText(actor), number(depth), number(handled), waits_for ?? ""];
  };
  const headings = ["Actor", "Node", "Kind", "Busy for", "Depth", "Handled", "Waits for"];
  show("actors", table(headings, actors.map(row), "actor"));
}

function statusCell({ status, answering }) {
  if (!answering && status !== "unreachable") return element("span", "unreachable", "does not answer this node");
  return element("span", status, status);
}

function voterCell(address, { leader, voter_health }) {
  if (!Object.hasOwn(voter_health, address)) return "";
  const health = voter_health[address];
  const text = address === leader ? `leader, ${health}` : health;
  return element("span", health === "healthy" ? "" : "unreachable", text);
}

export function showMembers({ members }, quorum) {
  const shardsOf = (address) => quorum.types.reduce((sum, { owners }) => sum + (owners[address] ?? 0), 0);
  const mostShards = Math.max(1, ...members.map((member) => shardsOf(member.address)));
  const row = (member) => {
    const shards = shardsOf(member.address);
    return [
      member.address + (member.self ? " (this node)" : ""),
      statusCell(member),
      voterCell(member.address, quorum),
      element("div", "share", bar(shards, mostShards), number(shards)),
      member.roles.join(", "),
      member.kinds.join(", "),
    ];
  };
  show("members", table(["Node", "Status", "Voter", "Shards", "Roles", "Kinds"], members.map(row), "member"));
  show("leader", `(${members.length}${quorum.voters.length && !quorum.leader ? ", no leader" : ""})`);
}

function shardRow({ name, shards, owners }) {
  const counts = Object.values(owners);
  const moving = counts.reduce((left, count) => left - count, shards);
  const ownerText = ([node, count]) => (shards > 1 ? `${node}: ${count}` : node);
  const ownersText =
    counts.length > NAMES_SHOWN
      ? `${counts.length} nodes, with ${Math.min(...counts)} to ${Math.max(...counts)} each`
      : Object.entries(owners).map(ownerText).join(" · ");
  return [name, shards > 1 ? number(shards) : "singleton", ownersText, number(moving)];
}

export function showShards({ types }) {
  show("shards", table(["Type", "Shards", "Owners", "Moving"], types.map(shardRow)));
}
