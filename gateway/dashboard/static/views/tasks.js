import { h } from "../dom.js";
import { count, label, labelText, number, shortId, visible } from "../format.js";
import {
  ago,
  badge,
  briefCode,
  card,
  chips,
  command,
  empty,
  heading,
  inline,
  loaded,
  muted,
} from "../parts/basics.js";
import { actionBar, choice, searchBox, termBox, terms } from "../parts/controls.js";
import { taskLink, workerLink } from "../parts/links.js";
import { PAGE, PAGE_INFO, Pager, counting, table } from "../parts/tables.js";
import { statesFor } from "../parts/work.js";
import { labelMatches, orNull, searchText } from "../typed.js";
import { briefWait } from "../words.js";
import { submit } from "./task-actions.js";

const OPEN_STATES = ["QUEUED", "RUNNING", "SUSPENDED"];
const STATES = [...OPEN_STATES, "COMPLETED", "FAILED", "CANCELLED", "EXPIRED"];
const ORDERS = { "": "Newest first", OLDEST: "Oldest first", QUEUE: "In the order of taking" };
const FILTERS = ["search", "state", "label", "queue", "worker"];

export const TASK_ROW = `
  id title state priority endReason createdAt labels { key value } delegation { worker { id displayName } }`;
const TASKS = `subscription ($filter: TaskFilter, $order: TaskOrder!, $after: String) { live {
  tasks(filter: $filter, orderBy: $order, first: ${PAGE}, after: $after) { nodes { ${TASK_ROW} } ${PAGE_INFO} }
} }`;
// These two may have to count a great many rows, so the list does not wait for them.
const WAITS = `subscription ($filter: TaskFilter, $order: TaskOrder!, $after: String) { live {
  tasks(filter: $filter, orderBy: $order, first: ${PAGE}, after: $after) { nodes { id waitingOn { reason } } }
} }`;
const COUNTS = `subscription ($filter: TaskFilter) {
  live(intervalMs: 1000) { taskStats(filter: $filter) { states { state count } } }
}`;

export const taskColumns = (waitOf = () => null) => ({
  Task: (task) => [taskLink(task), visible(task.title) && h("div.small.muted", shortId(task.id))],
  State: (task) => inline(badge(task.state), muted(remark(task, waitOf(task)))),
  Worker: ({ delegation }) => delegation && workerLink(delegation.worker),
  Priority: ({ priority }) => String(priority),
  Labels: ({ labels }) => chips(labels.map(labelText).map(briefCode), 2),
  Submitted: ({ createdAt }) => ago(createdAt),
});

function remark({ state, endReason }, wait) {
  if (state === "QUEUED") return wait && briefWait(wait.reason);
  return state === "FAILED" && endReason && label(endReason);
}

function stateOptions(counted) {
  const option = (text, states) => {
    const total = counted
      ?.filter(({ state }) => states.includes(state))
      .reduce((sum, each) => sum + each.count, 0);
    return { text: counted ? `${text} (${number(total)})` : text, total };
  };
  return {
    "": { ...option("", STATES), text: "Any state" },
    OPEN: option("Open", OPEN_STATES),
    ...Object.fromEntries(STATES.map((state) => [state, option(label(state), [state])])),
  };
}

export function tasksView(session, address) {
  const pager = new Pager(address);
  const state = address.get("state");
  const anyState = {
    search: searchText(address.get("search")),
    labels: orNull(labelMatches(address.all("label"))),
    queueId: address.get("queue") || null,
    forWorker: address.get("worker") || null,
  };
  const filter = { ...anyState, states: statesFor(state, OPEN_STATES) };
  const variables = { filter, order: address.get("order") || "NEWEST", after: pager.after };
  const page = session.live(TASKS, variables);
  const waits = session.live(WAITS, variables).data?.tasks.nodes;
  const counts = session.live(COUNTS, { filter: anyState });

  const options = stateOptions(counts.isStale ? null : counts.data?.taskStats.states);
  const totalCount = options[state]?.total;
  const columns = taskColumns((task) => waits?.find(({ id }) => id === task.id)?.waitingOn);
  const none = address.has(...FILTERS)
    ? empty("No task matches", "Try fewer filters.")
    : empty("No tasks yet", command("tasks submit 'Say hello' --title Hello", "DISPATCH"));
  const list = ({ tasks }) =>
    pager.connection({ ...tasks, totalCount }, (rows) => table(rows, columns), none);
  const texts = Object.fromEntries(Object.entries(options).map(([value, { text }]) => [value, text]));
  return [
    heading(
      "Tasks",
      totalCount === undefined ? counting(page) : count(totalCount, "task"),
      actionBar(session, [submit(session)]),
    ),
    h(
      "div.filters",
      searchBox(address, "Search by title or id"),
      termBox(address, "label", "Label", "Label: key=value"),
      choice(address, "state", "State", texts),
      choice(address, "order", "Order", ORDERS),
    ),
    terms(address, { label: "Label", queue: "Queue", worker: "Open to" }),
    card(null, loaded(page, list)),
  ];
}
