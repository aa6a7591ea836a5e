import { hrefOf } from "../address.js";
import { h } from "../dom.js";
import { count, duration, number, secondsSince } from "../format.js";
import { card, empty, heading, inline, loaded, muted, when } from "../parts/basics.js";
import { link, poolLink } from "../parts/links.js";
import { PAGE_AND_ONE, Pager, table } from "../parts/tables.js";
import { SELECTOR, matchingWorkers, refusalCounts, selectorChips } from "../parts/work.js";
import { whyNoMachine } from "../words.js";

const QUEUES = `subscription ($first: Int!, $skip: Int! = 0) { live {
  taskQueues(first: $first, skip: $skip) { id queued oldestQueuedAt ${SELECTOR} pool { name refusing } }
} }`;
// Counting each queue's workers is slow in a large fleet, so the queues do not wait for it.
const THEIR_WORKERS = `subscription ($first: Int!, $skip: Int! = 0) { live {
  taskQueues(first: $first, skip: $skip) { id workers { total canBid refusals { reason count } } }
} }`;

export function liveQueues(session, variables) {
  const queues = session.live(QUEUES, variables);
  const counted = session.live(THEIR_WORKERS, variables);
  const workersOf = (queue) => {
    const found = counted.data?.taskQueues.find(({ id }) => id === queue.id);
    return found
      ? whoCouldServe(queue.selector, found.workers)
      : muted(counted.error?.message ?? "Counting…");
  };
  return { queues, workersOf };
}

function whoCouldServe(selector, { total, canBid, refusals }) {
  if (!total) return h("span.badge.bad", "No worker matches");
  const tally = h(`span.badge.${canBid ? "good" : "warn"}`, `${number(canBid)} of ${number(total)} can bid`);
  return inline(link(matchingWorkers(selector), tally), muted(refusalCounts(refusals)));
}

function age({ oldestQueuedAt }) {
  const seconds = secondsSince(oldestQueuedAt);
  return seconds > -1 ? duration(seconds) : muted("Due ", when(oldestQueuedAt));
}

const machines = ({ name, refusing }) =>
  h(
    "div.small",
    "On ",
    poolLink({ name }),
    refusing && h("span.warning", `, which refuses: ${whyNoMachine(refusing)}`),
  );

export const queueTable = (queues, workersOf) =>
  table(queues, {
    "Asks for": ({ selector, pool }) => [selectorChips(selector), pool && machines(pool)],
    Waiting: ({ id, queued }) =>
      link(hrefOf("tasks", null, { queue: id, state: "QUEUED", order: "QUEUE" }), count(queued, "task")),
    "Longest wait": age,
    "Who could serve it": workersOf,
  });

export function queuesView(session, address) {
  const pager = new Pager(address);
  const { queues, workersOf } = liveQueues(session, { first: PAGE_AND_ONE, skip: pager.skipped });
  const show = ({ taskQueues }) =>
    pager.list(
      taskQueues,
      () => pager.nextPlace,
      (page) => queueTable(page, workersOf),
      empty("No task is waiting", "A queue is listed for as long as it has a task."),
    );
  return [
    heading("Queues", "Waiting tasks, grouped by who may take them. The longest waiting come first."),
    card(null, loaded(queues, show)),
  ];
}
