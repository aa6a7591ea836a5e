// The form that submits a task.

import { labelled } from "../parts/controls.js";
import { taskLink } from "../parts/links.js";
import { items, labelMatches, labels, orNull } from "../typed.js";
import { KINDS } from "../words.js";
import {
  CHOICES_FIELD,
  FLOW_FIELDS,
  bodyFields,
  bodyOf,
  priorityOf,
  requiredNumber,
  throwInPlainWords,
} from "./task-fields.js";

const fields = (session) => [
  { name: "title", title: "Title", hint: "Any reader sees it.", isWide: true },
  ...bodyFields(session, "Body", "The work itself. If you leave it empty, the worker gets {}."),
  { name: "kind", title: "Worker's kind", options: { "": "Any kind", ...labelled(KINDS) } },
  { name: "capabilities", title: "Capabilities", hint: "A worker needs all. Separate them by commas." },
  { name: "workerLabels", title: "Worker's labels", hint: "Such as region=eu. Separate them by commas." },
  { name: "priority", title: "Priority", value: "0", hint: "Higher is taken first." },
  { name: "attempts", title: "Attempts", value: "1", hint: "It fails at this many failures." },
  { name: "pool", title: "Pool", placeholder: "None" },
  ...FLOW_FIELDS,
  { name: "labels", title: "Task's labels", hint: "Such as desk=billing. Separate them by commas." },
  CHOICES_FIELD,
];

function toInput(typed) {
  return {
    title: typed.title.trim() || null,
    body: typed.body ? bodyOf(typed, "The body") : {},
    selector: {
      capabilities: orNull(items(typed.capabilities)),
      labels: orNull(labelMatches(items(typed.workerLabels))),
      kinds: typed.kind ? [typed.kind] : null,
    },
    pool: typed.pool.trim() || null,
    priority: priorityOf(typed.priority),
    retry: { maxAttempts: requiredNumber(typed.attempts, "The number of attempts", 1, 1) },
    labels: labels(typed.labels, "The task's labels"),
    choices: CHOICES_FIELD.parse(typed.choices),
    ...Object.fromEntries(FLOW_FIELDS.map(({ name, parse }) => [name, parse(typed[name])])),
  };
}

export function submit(session) {
  return {
    verb: "Submit a task",
    isPrimary: true,
    whyNot: session.may("DISPATCH") ? null : "Submitting needs the scope DISPATCH.",
    dialog: { title: "Submit a task", confirm: "Submit", fields: () => fields(session) },
    async perform(typed, { key }) {
      const input = { key, ...toInput(typed) };
      const { task } = await session.api
        .mutate("submitTask", input, { fields: "task { id title }" })
        .catch(throwInPlainWords);
      return ["Submitted ", taskLink(task), "."];
    },
  };
}
