// The form that makes a schedule, or edits one.

import { labelText } from "../format.js";
import { when } from "../parts/basics.js";
import { scheduleLink } from "../parts/links.js";
import { THROTTLE_USE } from "../parts/throttles.js";
import { SELECTOR } from "../parts/work.js";
import { reworded } from "../refusals.js";
import { editedLabels, survivesTyping } from "../typed.js";
import { owns } from "./schedule-actions.js";
import { CONDITIONS } from "./task-edit-form.js";
import { CHOICES_FIELD, FLOW_FIELDS, bodyFields, bodyOf, priorityOf, requiredNumber } from "./task-fields.js";

/** Every field, since a put replaces the template whole. */
export const TEMPLATE = `template {
  ${SELECTOR} title labels { key value } pool priority expiresInSeconds timeoutSeconds
  retry { maxAttempts backoffMs maxBackoffMs } escalations { afterSeconds priority ${SELECTOR} }
  budget { tokens toolCalls costMicros } fairnessKey throttles ${THROTTLE_USE} workspace choices
}`;
const PRESENT = `query ($name: String!) { schedule(name: $name) { body ${TEMPLATE} } }`;
const BLANK = { selector: {}, labels: [], throttles: [], retry: { maxAttempts: 1 } };
const TITLES = {
  name: "The name",
  cron: "The cron expression",
  timeZone: "The time zone",
  choices: "The choices",
  workspace: "The workspace",
  fairnessKey: "The fairness key",
};

const text = (typed) => typed.trim() || null;

const TIMES = [
  {
    name: "cron",
    title: "Cron expression",
    placeholder: "0 3 * * *",
    hint: "Minute, hour, day of month, month and day of week.",
  },
  { name: "timeZone", title: "Time zone", placeholder: "UTC", hint: "Such as Europe/Paris." },
  { name: "overlap", title: "If its last task is open", options: { SKIP: "Skip that time", ALLOW: "Submit another" } },
];

const OF_THE_TASK = [
  { name: "title", title: "Task's title", placeholder: "None", parse: text },
  ...CONDITIONS,
  {
    name: "priority",
    title: "Priority",
    hint: "Higher is taken first.",
    write: (priority) => String(priority ?? 0),
    parse: priorityOf,
  },
  {
    name: "retry",
    title: "Attempts",
    hint: "It fails at this many failures.",
    write: ({ maxAttempts }) => String(maxAttempts),
    parse: (typed, _base, { retry }) => ({
      ...retry,
      maxAttempts: requiredNumber(typed, "The number of attempts", 1, 1),
    }),
  },
  { name: "pool", title: "Pool", placeholder: "None", parse: text },
  ...FLOW_FIELDS,
  CHOICES_FIELD,
  {
    name: "labels",
    title: "Task's labels",
    hint: "One key=value on each line.",
    rows: 2,
    write: (pairs) => pairs.map(labelText).join("\n"),
    parse: (typed, base, present) => editedLabels(typed, "The task's labels", base, present.labels),
    canShow: (pairs) => pairs.every(survivesTyping),
  },
];

const keyOf = (field) => field.key ?? field.name;
const valueOf = (field, template) => (field.isCondition ? template.selector : template)[keyOf(field)] ?? null;

function withValue(field, template) {
  const value = valueOf(field, template);
  return { ...field, value: field.write?.(value) ?? value, isLive: !field.choices };
}

/** The `present` template, with the fields that were touched. So what the form does not show is kept. */
function taskInput(present, body, typed, { touched, bases }) {
  const task = { ...present, selector: { ...present.selector }, body };
  for (const field of OF_THE_TASK.filter(({ name }) => name in touched)) {
    const holder = field.isCondition ? task.selector : task;
    holder[keyOf(field)] = field.parse(typed[field.name], bases[field.name], present);
  }
  return task;
}

const typedBody = (typed) => (typed.body ? bodyOf(typed, "The body") : {});

async function put(session, input) {
  const { schedule } = await session.api
    .mutate("putSchedule", input, { fields: "schedule { nextAt }" })
    .catch((error) => {
      throw Object.assign(error, { message: reworded(error.message, TITLES) ?? error.message });
    });
  return schedule.nextAt ? [" Its next time is ", when(schedule.nextAt), "."] : " It is paused.";
}

const bodyFieldsOf = (session) => bodyFields(session, "Body", "The work itself. If you leave it empty, the worker gets {}.");

export const create = (session) => ({
  verb: "New schedule",
  isPrimary: true,
  whyNot: session.may("DISPATCH") ? null : "A new schedule needs the scope DISPATCH.",
  dialog: {
    title: "A new schedule",
    text: "It submits its task in your name. It pauses if the token that you signed in with is revoked.",
    confirm: "Create",
    fields: () => [
      { name: "name", title: "Name" },
      ...TIMES.map((field) => ({ ...field, value: field.options && "SKIP" })),
      ...bodyFieldsOf(session),
      ...OF_THE_TASK.map((field) => withValue(field, BLANK)),
    ],
  },
  async perform(typed, draft) {
    const name = typed.name.trim();
    if (!name) throw new Error("The name is blank.");
    const task = taskInput(BLANK, typedBody(typed), typed, draft);
    // A put would replace it.
    if ((await session.api.query(PRESENT, { name })).schedule)
      throw new Error("A schedule has this name already. Edit that one, or choose another name.");
    const { cron, timeZone, overlap } = typed;
    const next = await put(session, { name, cron, timeZone: text(timeZone), overlap, task });
    return ["Created ", scheduleLink(name), ".", next];
  },
});

const asTyped = (body) =>
  typeof body === "string" ? { body, format: "" } : { body: JSON.stringify(body, null, 2), format: "JSON" };

/** `current` gives the schedule as it is at that moment. A field follows that until it is touched. */
export function edit(session, current) {
  const opened = current();
  const hidden = OF_THE_TASK.filter((field) => field.canShow?.(valueOf(field, opened.template)) === false);

  function fields() {
    const schedule = current();
    const body = asTyped(schedule.body);
    return [
      ...TIMES.map((field) => ({ ...field, value: schedule[field.name], isLive: true })),
      ...bodyFields(session, "Body", null, body.format).map((field) => ({ ...field, value: body[field.name] })),
      ...OF_THE_TASK.filter((field) => !hidden.includes(field)).map((field) => withValue(field, schedule.template)),
    ];
  }

  async function perform(typed, draft) {
    const isTouched = ({ name }) => name in draft.touched;
    if (!Object.keys(draft.touched).length) return "You changed nothing, so nothing was sent.";
    const input = { name: opened.name };
    for (const { name } of TIMES.filter(isTouched)) input[name] = name === "cron" ? typed.cron : text(typed[name]);
    // The page's copy may lag.
    const { schedule: present } = await session.api.query(PRESENT, { name: opened.name });
    if (!present) throw new Error("Nothing was saved: the schedule is gone.");
    const hasNewBody = "body" in draft.touched || "format" in draft.touched;
    if (hasNewBody || OF_THE_TASK.some(isTouched))
      input.task = taskInput(present.template, hasNewBody ? typedBody(typed) : present.body, typed, draft);
    return ["Saved.", await put(session, input)];
  }

  const unshown = hidden.map(({ title }) => title).join(", ");
  return {
    verb: "Edit",
    whyNot: owns(session, opened) ? null : `Only ${opened.owner} may edit it, with DISPATCH.`,
    dialog: {
      title: `Edit ${opened.name}`,
      text: [
        "Tasks that it has submitted stay as they are.",
        unshown && ` This form cannot show these exactly, so change them through the API: ${unshown}.`,
      ],
      confirm: "Save",
      fields,
    },
    perform,
  };
}
