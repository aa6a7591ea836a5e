// Messaging, retrying and cancelling one task.

import { titleOf } from "../format.js";
import { whyNotSteered } from "../parts/work.js";
import { WHAT_CANCELLING_DOES, WHAT_RETRYING_DOES, WHY_SKIPPED, retryOnce } from "./task-bulk.js";
import { bodyFields, bodyOf, throwInPlainWords } from "./task-fields.js";

const STANDING = "query ($id: ID!) { task(id: $id) { state endedAt } }";

/** Null if it cannot be read. */
const standingOf = (session, id) =>
  session.api.query(STANDING, { id }).then(
    ({ task }) => task,
    () => null,
  );

function inWords({ state, endedAt }) {
  if (state === "CANCELLED") return "it has been cancelled";
  return `it ${endedAt ? "has" : "is"} ${state.toLowerCase()}`;
}

/** Gives the task's `state` and `endedAt` afterwards. If it came too late, `undone` opens the error. */
export async function steer(session, mutation, input, undone) {
  try {
    return (await session.api.mutate(mutation, input, { fields: "task { state endedAt }" })).task;
  } catch (error) {
    const task = error.code === "ENDED" && (await standingOf(session, input.id));
    if (task?.endedAt) throw new Error(`${undone}: ${inWords(task)}.`);
    throwInPlainWords(error);
  }
}

export const message = (session, task) => ({
  verb: "Send a message",
  whyNot: whyNotSteered(session, task, task.submitter),
  dialog: {
    title: `Send a message to ${titleOf(task)}`,
    text: "A run takes it from the task's inbox. It wakes the task if that is suspended.",
    confirm: "Send",
    fields: () => bodyFields(session, "Message"),
  },
  async perform(typed, { key }) {
    if (!typed.body.trim()) throw new Error("The message is empty.");
    const input = { key, id: task.id, body: bodyOf(typed, "The message") };
    await steer(session, "sendTaskMessage", input, "The message was not sent");
    return "The message is in the task's inbox.";
  },
});

export const cancel = (session, task) => ({
  verb: "Cancel task",
  whyNot: whyNotSteered(session, task, task.submitter),
  dialog: { title: `Cancel ${titleOf(task)}?`, text: WHAT_CANCELLING_DOES },
  async perform() {
    const after = await steer(session, "cancelTask", { id: task.id }, "The task was not cancelled");
    if (!after.endedAt) return "Its run has been asked to abort. If that completes first, so does the task.";
    return `The task has ended: ${inWords(after)}.`;
  },
});

function whySkipped({ endReason, parent }) {
  if (endReason === "BUDGET_SPENT") return "It has spent its budget.";
  if (!parent) return WHY_SKIPPED;
  return endReason === "PARENT_ENDED"
    ? "It ended with its parent, and comes back when that is retried."
    : "It is a child. If it made its parent fail, retry the parent.";
}

export const retry = (session, task) => ({
  verb: "Retry",
  whyNot: whyNotSteered(session, task, task.submitter),
  dialog: { title: `Retry ${titleOf(task)}?`, text: WHAT_RETRYING_DOES },
  async perform(_typed, draft) {
    const { changed, skipped } = await retryOnce(session, [task], draft);
    if (skipped) throw new Error(`The task was not retried. ${whySkipped(task)}`);
    const after = await standingOf(session, task.id);
    const outcome = changed ? "The task was retried." : "Nothing was changed: it had been retried already.";
    return after ? `${outcome} Now ${inWords(after)}.` : outcome;
  },
});
