// Retrying or cancelling all the tasks that match the list's filter.

import { count, number, titleOf } from "../format.js";
import { changeEach, findAll } from "../network/many.js";
import { PAGE_INFO } from "../parts/tables.js";

export const OPEN_STATES = ["QUEUED", "RUNNING", "SUSPENDED"];
export const RETRIABLE_STATES = ["FAILED", "CANCELLED", "EXPIRED"];

export const WHAT_CANCELLING_DOES =
  "An open run is asked to abort, and is ended after 10 seconds. " +
  "If it completes before then, so does the task. " +
  "Otherwise its open children end too, unless they are detached.";
export const WHAT_RETRYING_DOES =
  "A retried task is queued again with all its attempts, and keeps its steps. " +
  "Children that ended with it, or made it fail, come back too.";
export const WHY_SKIPPED =
  "The gateway skips a task that has spent its budget, ended too long ago or is not yours, " +
  "and a child whose parent no longer waits for it.";

// Oldest first, because a child comes back only after its parent.
const FIND = `query ($filter: TaskFilter, $first: Int!, $after: String) {
  tasks(filter: $filter, orderBy: OLDEST, first: $first, after: $after) {
    nodes { id title endedAt } ${PAGE_INFO}
  }
}`;

const idsOf = (tasks) => tasks.map(({ id }) => id);

/**
 * Retries each task only from an end that was shown. One that has ended again since then ended later, by the
 * gateway's own clock. The draft keeps that bound after a lost answer, so sending again runs nothing twice.
 */
export function retryOnce(session, tasks, draft) {
  const lastEnd = tasks.reduce((last, { endedAt }) => Math.max(last, Date.parse(endedAt)), 0);
  const endedBefore = draft.endedBefore ?? new Date(lastEnd + 1).toISOString();
  const inputFor = (ids) => ({ filter: { ids, endedBefore } });
  return changeEach(session.api, "retryTasks", idsOf(tasks), inputFor, "TasksInput").catch((error) => {
    draft.endedBefore = endedBefore;
    throw error;
  });
}

/**
 * For those of the `target` that are in one of `states`. A target has a `filter`, a `subject` that stands for
 * it, `isFiltered`, and `countOf` some states. `build` is given the tasks, and what to call them.
 */
function action(session, verb, target, states, build) {
  const wanted = states.filter((state) => target.filter.states?.includes(state) ?? true);
  if (!target.countOf(wanted)) return null;
  const mayChange = session.may("DISPATCH", "WRITE", "MODERATE");
  return {
    verb,
    subject: target.subject,
    whyNot: mayChange ? null : "Retrying and cancelling need the scope DISPATCH or MODERATE.",
    async prepare() {
      const tasks = await findAll(session.api, FIND, { ...target.filter, states: wanted });
      if (!tasks.length) throw new Error("No such task is in this list any more.");
      const { dialog, perform } = await build(tasks, count(tasks.length, "task"));
      const text = sentences(!target.isFiltered && "The list has no filter.", dialog.text);
      return { dialog: { ...dialog, text, names: tasks.map(titleOf) }, perform };
    },
  };
}

const sentences = (...each) => each.filter(Boolean).join(" ");

async function foreseenSkips(session, tasks) {
  const inputFor = (ids) => ({ filter: { ids }, dryRun: true });
  const { skipped } = await changeEach(session.api, "retryTasks", idsOf(tasks), inputFor, "TasksInput");
  return skipped > 0 && `${number(skipped)} of them will be skipped. ${WHY_SKIPPED}`;
}

export const retryAll = (session, target) =>
  action(session, "Retry all", target, RETRIABLE_STATES, async (tasks, name) => ({
    dialog: {
      title: `Retry ${name}?`,
      text: sentences(
        "These are the failed, cancelled and expired tasks that match.",
        await foreseenSkips(session, tasks),
        WHAT_RETRYING_DOES,
      ),
      confirm: `Retry ${name}`,
    },
    async perform(_typed, draft) {
      const { changed, skipped } = await retryOnce(session, tasks, draft);
      const left = tasks.length - changed - skipped;
      const outcome = sentences(
        changed ? `Retried ${count(changed, "task")}.` : "Nothing was changed.",
        left > 0 && `Left alone ${number(left)} that had been retried already, or ended later.`,
        skipped > 0 && `${number(skipped)} skipped. ${WHY_SKIPPED}`,
      );
      if (skipped === tasks.length) throw new Error(outcome);
      return outcome;
    },
  }));

export const cancelAll = (session, target) =>
  action(session, "Cancel all", target, OPEN_STATES, (tasks, name) => ({
    dialog: {
      title: `Cancel ${name}?`,
      text: `These are the open tasks that match. ${WHAT_CANCELLING_DOES}`,
      confirm: `Cancel ${name}`,
    },
    async perform() {
      const inputFor = (ids) => ({ filter: { ids } });
      const tally = await changeEach(session.api, "cancelTasks", idsOf(tasks), inputFor, "TasksInput");
      const { changed, skipped } = tally;
      const left = tasks.length - changed - skipped;
      const outcome = sentences(
        changed
          ? `Cancelled ${count(changed, "task")}. Any that was running has only been asked to abort.`
          : "Nothing was changed.",
        left > 0 && `${number(left)} had been cancelled already, or with a parent.`,
        skipped > 0 && `${number(skipped)} skipped, as not yours or as ended some other way.`,
      );
      if (skipped === tasks.length) throw new Error(outcome);
      return outcome;
    },
  }));
