// What taking workers out of service would strand, for the dialog that asks first.

import { h } from "../dom.js";
import { count, number } from "../format.js";
import { brief, muted } from "../parts/basics.js";
import { SELECTOR, selectorText } from "../parts/work.js";

const MOST_QUEUES = 5;
const IMPACT = `subscription ($filter: WorkerFilter!) { live { impact(filter: $filter) {
  workers openRuns strandedTasks strandedQueues(first: ${MOST_QUEUES}) { id queued pool { name } ${SELECTOR} }
} } }`;

const queueLine = ({ id, queued, selector, pool }) =>
  h(
    "li",
    { "data-key": id },
    `${count(queued, "task")} for `,
    brief(selectorText(selector), 120),
    pool && [", on the pool ", brief(pool.name)],
  );

function inWords({ workers, openRuns, strandedTasks, strandedQueues }) {
  const runs = `${workers === 1 ? "It has" : "They have"} ${openRuns ? count(openRuns, "open run") : "no open run"}.`;
  if (!strandedTasks) return h("p", runs, " No queued task would be left with no active worker.");
  const rest = strandedQueues.reduce((left, { queued }) => left - queued, strandedTasks);
  return [
    h("p", runs, " ", h("strong", count(strandedTasks, "queued task"), " would be left with no active worker:")),
    h("ul", strandedQueues.map(queueLine), rest > 0 && h("li", `${number(rest)} more in smaller queues`)),
  ];
}

/** The action does not wait for it, so a worker can be paused even while the gateway is too busy to count. */
export function impactOf(session, filter) {
  const { data, error, isStale } = session.live(IMPACT, { filter });
  const impact = !isStale && data?.impact;
  const unknown = error ? `What this would strand is not known. ${error.message}` : "Counting what this would strand…";
  return h(
    `div.alert.impact.${impact?.strandedTasks ? "warn" : "plain"}`,
    { role: "group", "aria-label": "Impact", "aria-live": "polite", "data-key": "impact" },
    impact ? inWords(impact) : muted(unknown),
  );
}
