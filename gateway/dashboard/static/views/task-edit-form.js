// The form that edits a task.

import { labelText, titleOf } from "../format.js";
import { labelled } from "../parts/controls.js";
import { SELECTOR, whyNotSteered } from "../parts/work.js";
import { editedLabels, items, labelMatches, orNull, survivesTyping } from "../typed.js";
import { KINDS } from "../words.js";
import { steer } from "./task-actions.js";
import { instantOf, localTime, priorityOf } from "./task-fields.js";

const PRESENT = `query ($id: ID!) { task(id: $id) { labels { key value } ${SELECTOR} } }`;

const timeText = (instant) => (instant ? localTime(instant).replace("T", " ") : "");

function deadlineOf(text) {
  if (!text.trim()) throw new Error("The deadline is blank. Give one, up to ten years ahead.");
  return instantOf(text, "The deadline");
}

const FIELDS = [
  { name: "title", title: "Title", placeholder: "None", parse: (text) => text.trim() || null },
  { name: "priority", title: "Priority", hint: "Higher is taken first.", parse: priorityOf },
  {
    name: "notBefore",
    title: "Not before",
    placeholder: "At once",
    hint: "Such as 2030-01-31 09:30, on your clock.",
    write: timeText,
    parse: (text) => instantOf(text, "“Not before”"),
  },
  {
    name: "deadline",
    title: "Deadline",
    hint: "It expires then, even if it is running.",
    write: timeText,
    parse: deadlineOf,
  },
  {
    name: "labels",
    title: "Task's labels",
    hint: "One key=value on each line.",
    rows: 2,
    write: (pairs) => pairs.map(labelText).join("\n"),
    parse: (text, base, present) => editedLabels(text, "The task's labels", base, present.labels),
    canShow: (pairs) => pairs.every(survivesTyping),
  },
];

const termsOf = ({ key, values }) => values?.map((value) => labelText({ key, value })) ?? [key];

/** One of the selector's conditions, as a list with commas. It is shown only if it reads back as it is. */
function condition(field, toItems = (list) => list, fromItems = (list) => list) {
  const write = (value) => toItems(value ?? []).join(", ");
  const parse = (text) => orNull(fromItems(items(text)));
  const canShow = (value) => JSON.stringify(parse(write(value))) === JSON.stringify(value);
  return { ...field, isCondition: true, placeholder: "Any", write, parse, canShow };
}

export const CONDITIONS = [
  condition({ name: "capabilities", title: "Capabilities", hint: "A worker needs all. Use commas." }),
  condition(
    { name: "workerLabels", key: "labels", title: "Worker's labels", hint: "Such as region=eu, gpu." },
    (matches) => matches.flatMap(termsOf),
    labelMatches,
  ),
  condition({ name: "ids", title: "Worker's id", hint: "Any of these. Use commas." }),
  condition({ name: "owners", title: "Worker's owner", hint: "Any of these. Use commas." }),
  {
    name: "kinds",
    title: "Worker's kind (any, if none is ticked)",
    isCondition: true,
    choices: labelled(KINDS),
    write: (kinds) => kinds ?? [],
    parse: orNull,
  },
];

const keyOf = (field) => field.key ?? field.name;
const valueOf = (field, task) => (field.isCondition ? task.selector : task)[keyOf(field)];

/** `current` gives the task as it is at that moment. A field follows that until it is touched. */
export function edit(session, current) {
  const opened = current();
  const all = [...FIELDS, ...CONDITIONS];
  const hidden = all.filter((field) => field.canShow?.(valueOf(field, opened)) === false);
  const editable = all.filter((field) => !hidden.includes(field));

  function withValue(field) {
    const value = valueOf(field, current());
    return { ...field, value: field.write?.(value) ?? String(value ?? ""), isLive: !field.choices };
  }

  async function perform(typed, { touched, bases }) {
    const sent = editable.filter(({ name }) => name in touched);
    if (!sent.length) return "You changed nothing, so nothing was sent.";
    // The gateway replaces the labels and the selector whole, and the page's copy may lag.
    const { task: present } = await session.api.query(PRESENT, { id: opened.id });
    if (!present) throw new Error("Nothing was saved: the task is gone.");
    const input = { id: opened.id };
    for (const field of sent) {
      const holder = field.isCondition ? (input.selector ??= { ...present.selector }) : input;
      holder[keyOf(field)] = field.parse(typed[field.name], bases[field.name], present);
    }
    const { state } = await steer(session, "updateTask", input, "Nothing was saved");
    const isForLater = state !== "QUEUED" && ("selector" in input || "notBefore" in input);
    return isForLater ? "Saved. Who may take it, and from when, applies when it is next queued." : "Saved.";
  }

  return {
    verb: "Edit",
    whyNot: whyNotSteered(session, opened, opened.submitter),
    dialog: {
      title: `Edit ${titleOf(opened)}`,
      text:
        hidden.length > 0 &&
        `This form cannot show these exactly, so they stay as they are: ${hidden
          .map(({ title }) => title)
          .join(", ")}. Change them through the API.`,
      confirm: "Save",
      fields: () => editable.map(withValue),
    },
    perform,
  };
}
