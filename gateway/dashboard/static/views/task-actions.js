// What an operator can do to a task.

import { titleOf } from "../format.js";
import { labelled } from "../parts/controls.js";
import { taskLink } from "../parts/links.js";
import { whyNotSteered } from "../parts/work.js";
import { items, jsonOrText, labelMatches, labels, orNull, wholeNumber } from "../typed.js";
import { KINDS } from "../words.js";

const NEW_TASK = [
  { name: "title", title: "Title", hint: "Any reader sees it.", isWide: true },
  { name: "body", title: "Body", hint: "The work itself, as JSON or as text.", rows: 4 },
  { name: "capabilities", title: "Capabilities", hint: "A worker needs all. Separate them by commas." },
  { name: "workerLabels", title: "Worker's labels", hint: "Such as region=eu. Separate them by commas." },
  { name: "kind", title: "Worker's kind", options: { "": "Any kind", ...labelled(KINDS) } },
  { name: "pool", title: "Pool", placeholder: "None" },
  { name: "priority", title: "Priority", value: "0", hint: "Higher is taken first." },
  { name: "attempts", title: "Attempts", value: "1", hint: "It fails at this many failures." },
  {
    name: "labels",
    title: "Task's labels",
    hint: "Such as desk=billing. Separate them by commas.",
    isWide: true,
  },
];

function toInput(typed) {
  return {
    title: typed.title.trim() || null,
    body: typed.body.trim() ? jsonOrText(typed.body, "The body") : {},
    selector: {
      capabilities: orNull(items(typed.capabilities)),
      labels: orNull(labelMatches(items(typed.workerLabels))),
      kinds: typed.kind ? [typed.kind] : null,
    },
    pool: typed.pool.trim() || null,
    priority: wholeNumber(typed.priority, "The priority") ?? 0,
    retry: { maxAttempts: wholeNumber(typed.attempts, "The number of attempts", 1) ?? 1 },
    labels: labels(typed.labels, "The task's labels"),
  };
}

export function submit(session) {
  return {
    verb: "Submit a task",
    isPrimary: true,
    whyNot: session.may("DISPATCH") ? null : "Submitting needs the scope DISPATCH.",
    dialog: { title: "Submit a task", confirm: "Submit", fields: () => NEW_TASK },
    async perform(typed, { key }) {
      const input = { key, ...toInput(typed) };
      const { task } = await session.api.mutate("submitTask", input, { fields: "task { id title }" });
      return ["Submitted ", taskLink(task), "."];
    },
  };
}

/** `current` gives the task as it is at that moment. */
export function reprioritise(session, current) {
  const task = current();
  let wanted;
  return {
    verb: "Change priority",
    whyNot: whyNotSteered(session, task, task.submitter),
    dialog: {
      title: `Change the priority of ${titleOf(task)}`,
      text: "Higher is taken first. The task keeps its age.",
      fields: () => [{ name: "priority", title: "Priority", value: String(current().priority) }],
    },
    async perform(typed) {
      wanted = wholeNumber(typed.priority, "The priority") ?? 0;
      await session.api.mutate("updateTask", { id: task.id, priority: wanted });
      return `Its priority is now ${wanted}.`;
    },
  };
}

export function cancel(session, current) {
  const task = current();
  return {
    verb: "Cancel task",
    whyNot: whyNotSteered(session, task, task.submitter),
    dialog: {
      title: `Cancel ${titleOf(task)}?`,
      text:
        "An open run is asked to abort, and is ended after 10 seconds. " +
        "If it completes before then, so does the task. " +
        "Otherwise its open children end too, unless they are detached.",
    },
    async perform() {
      const payload = await session.api.mutate("cancelTask", { id: task.id }, { fields: "task { endedAt }" });
      return payload.task.endedAt ? "The task has ended." : "Its run has been asked to abort.";
    },
  };
}
