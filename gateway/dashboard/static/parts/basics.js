// The plain pieces that views are made of.

import { h } from "../dom.js";
import { duration, label, moment, number, secondsSince, shortId } from "../format.js";
import { ENDPOINT } from "../network/api.js";
import { faultOfAddress } from "../refusals.js";

export { content } from "./content.js";

const LONG_TITLE = 100;
const TONES = {
  good: "CAN_BID ACTIVE RUNNING COMPLETED SETTLED READY",
  info: "AT_CAPACITY LEASED APPLIED SUSPENDED",
  warn: "PAUSED WAITING STARTING STOPPING DRAINING PROVISIONING QUEUED ABORTED",
  bad: "NOT_READY FAILED EXPIRED REVOKED REFUSED REFUSING DEGRADED",
  odd: "UNPINNED_DEFINITION",
};

export const toneOf = (name) =>
  Object.keys(TONES).find((tone) => TONES[tone].split(" ").includes(name)) ?? "plain";

export const badge = (name) => h(`span.badge.${toneOf(name)}`, label(name));

export const verdict = (eligibility) => badge(eligibility.reason ?? "CAN_BID");

export const muted = (...content) => h("span.muted", content);

/** A caller's text, which may run from right to left. */
export const said = (text) => text && h("bdi", text);

/** Cuts a text short. Use it where a link leads to the whole. */
export function brief(text, most = 60) {
  if (!text || text.length <= most) return said(text);
  return h("bdi", { title: text }, `${text.slice(0, most).toWellFormed()}…`);
}

export const inline = (...content) => h("span.inline", content);

export const code = (text) => h("code", text);

export const briefCode = (text) => h("code.id", brief(text, 24));

// A container or a simulated machine has a made-up address, which says less than its id.
export const machineName = ({ id, host }) =>
  host && !host.endsWith(".invalid") ? code(host) : h("code.id", { title: id }, shortId(id));

export function heading(title, subtitle, ...actions) {
  const line = h("h1", title);
  line.classList.toggle("long", line.textContent.length > LONG_TITLE);
  return h("header.heading", h("div", line, subtitle && h("p.muted", subtitle)), h("div.actions", actions));
}

export const card = (title, ...content) =>
  h("section.card", { "data-key": title }, title && h("h2", title), content);

export const empty = (title, ...advice) =>
  h("div.empty", h("strong", title), advice.length > 0 && h("div", advice));

export const alert = (...content) => h("div.alert.bad", { role: "alert", "data-key": "alert" }, content);

export const facts = (pairs) =>
  h(
    "dl.facts",
    Object.entries(pairs).map(([term, value]) => [h("dt", term), h("dd", value ?? muted("None"))]),
  );

export const when = (instant) => instant && h("time", { datetime: instant }, moment(instant));

export const ago = (instant) =>
  instant &&
  h("time", { datetime: instant, title: moment(instant) }, `${duration(secondsSince(instant))} ago`);

export function meter(used, most, tone = "info") {
  const share = most ? Math.min(used / most, 1) : 1;
  return h("span.meter", { "aria-hidden": "true" }, h(`span.${tone}`, { style: `width: ${100 * share}%` }));
}

/** The first `most`, and the rest behind a mark that unfolds. Null for none. */
export function chips(nodes, most = 12) {
  if (!nodes.length) return null;
  const rest = nodes.slice(most);
  const folded =
    rest.length > 0 && h("details.more", h("summary", `${number(rest.length)} more`), inline(rest));
  return h("div.inline", nodes.slice(0, most), folded);
}

/** A command breaks between words, and not after an option's hyphens. */
export const commandLine = (text) =>
  h(
    "pre.command",
    text.split(" ").map((word, place) => [place > 0 && " ", h("span", word)]),
  );

/** A command that calls this gateway, and the scope that it needs. */
export const command = (words, scope) => [
  h("p", `With a token that has the scope ${scope} in the variable MUSTER_TOKEN, run:`),
  commandLine(`MUSTER_URL='${ENDPOINT.replaceAll("'", "%27")}' muster ${words}`),
];

function failure(error) {
  const [path, parameters] = location.hash.split("?");
  if (!parameters) return alert(error.message);
  return alert(faultOfAddress(error) ?? error.message, " ", h("a", { href: path }, "Reset this view"));
}

/** Shows what a live query has: its data, its error, or that it has neither yet. */
export function loaded(live, show) {
  // An error blanks the record that it arose in, which a view would take for one that does not exist.
  const hasData = live.data && !(live.error && Object.values(live.data).includes(null));
  const problem = live.error && !live.isStale && failure(live.error);
  const waiting = !problem && h("div.empty", "Loading…");
  return h(
    "div.stack",
    { "aria-busy": live.isStale && "true" },
    problem,
    hasData ? show(live.data) : waiting,
  );
}
