import { h } from "../dom.js";
import { count, label, labelText, number, shortId, visible } from "../format.js";
import {
  ago,
  alert,
  badge,
  brief,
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
import { actionBar } from "../parts/controls.js";
import { link, taskLink, workerLink } from "../parts/links.js";
import { PAGE, PAGE_INFO, Pager, counting, table } from "../parts/tables.js";
import { statesFor } from "../parts/work.js";
import { briefWait } from "../words.js";
import { OPEN_STATES, cancelAll, retryAll } from "./task-bulk.js";
import { FILTERS, STATES, filterControls, readFilters } from "./task-filters.js";
import { submit } from "./task-submit-form.js";

const TASK_ROW = `
  id title state priority endReason createdAt labels { key value } delegation { worker { id displayName } }`;
const TASKS = `subscription ($filter: TaskFilter, $order: TaskOrder!, $after: String) { live {
  tasks(filter: $filter, orderBy: $order, first: ${PAGE}, after: $after) { nodes { ${TASK_ROW} } ${PAGE_INFO} }
} }`;
// These two may have to count a great many rows, so the list does not wait for them.
const WAITS = `subscription ($filter: TaskFilter, $order: TaskOrder!, $after: String) { live {
  tasks(filter: $filter, orderBy: $order, first: ${PAGE}, after: $after) {
    nodes { id waitingOn { reason throttle { name } } }
  }
} }`;
const COUNTS = `subscription ($filter: TaskFilter) {
  live(intervalMs: 1000) { taskStats(filter: $filter) { states { state count } } }
}`;

const taskColumns = (waitOf) => ({
  Task: (task) => [taskLink(task), visible(task.title) && h("div.small.muted", shortId(task.id))],
  State: (task) => inline(badge(task.state), muted(remark(task, waitOf(task)))),
  Worker: ({ delegation }) => delegation && workerLink(delegation.worker),
  Priority: ({ priority }) => String(priority),
  Labels: ({ labels }) => chips(labels.map(labelText).map(briefCode), 2),
  Submitted: ({ createdAt }) => ago(createdAt),
});

/** What goes beside the state of a task or a delegation. */
export function remark({ state, endReason }, wait) {
  if (state === "QUEUED" && wait?.throttle) return ["Throttled by ", brief(wait.throttle.name, 24)];
  if (state === "QUEUED" || state === "STARTING") return wait && briefWait(wait.reason);
  return state === "FAILED" && endReason && label(endReason);
}

const sumOf = (counted, states) =>
  counted?.filter(({ state }) => states.includes(state)).reduce((sum, each) => sum + each.count, 0);

function stateOptions(counted) {
  const option = (text, states) => {
    const total = sumOf(counted, states);
    return { text: counted ? `${text} (${number(total)})` : text, total };
  };
  return {
    "": { ...option("", STATES), text: "Any state" },
    OPEN: option("Open", OPEN_STATES),
    ...Object.fromEntries(STATES.map((state) => [state, option(label(state), [state])])),
  };
}

export function tasksView(session, address) {
  let filters;
  try {
    filters = readFilters(address);
  } catch (error) {
    return [heading("Tasks"), alert(error.message, " ", link(address.path, "Reset this view"))];
  }
  const { state, order, rest } = filters;
  const pager = new Pager(address);
  const filter = { ...rest, states: statesFor(state, OPEN_STATES) };
  const variables = { filter, order, after: pager.after };
  const page = session.live(TASKS, variables);
  const waits = session.live(WAITS, variables).data?.tasks.nodes;
  const counts = session.live(COUNTS, { filter: rest });

  const options = stateOptions(counts.isStale ? null : counts.data?.taskStats.states);
  const totalCount = options[state].total;
  const columns = taskColumns((task) => waits?.find(({ id }) => id === task.id)?.waitingOn);
  const none = address.has(...FILTERS)
    ? empty("No task matches", "Try fewer filters.")
    : empty("No tasks yet", command("tasks submit 'Say hello' --title Hello", "DISPATCH"));
  const list = ({ tasks }) =>
    pager.connection({ ...tasks, totalCount }, (rows) => table(rows, columns), none);
  const texts = Object.fromEntries(Object.entries(options).map(([value, { text }]) => [value, text]));
  const target = {
    filter,
    subject: JSON.stringify(FILTERS.map((name) => address.all(name))),
    isFiltered: address.has(...FILTERS),
    countOf: (states) => sumOf(counts.data?.taskStats.states, states),
  };
  return [
    heading(
      "Tasks",
      totalCount === undefined ? counting(page) : count(totalCount, "task"),
      actionBar(session, [retryAll(session, target), cancelAll(session, target), submit(session)]),
    ),
    filterControls(session, address, texts),
    card(null, loaded(page, list)),
  ];
}
