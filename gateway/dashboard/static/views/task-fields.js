// The fields that the forms for tasks share, and how what is typed in them is read.

import { orNull, throttleUses, wholeNumber } from "../typed.js";

const FORMATS = { "": "Text, exactly as typed", JSON: "JSON" };
const TIME = /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d(?::\d\d(?:\.\d+)?)?)\s*(Z|[-+]\d\d:\d\d)?)?$/;
const TITLES = {
  "retry.maxAttempts": "The number of attempts",
  body: "The text",
  choices: "The choices",
  deadline: "The deadline",
  notBefore: "“Not before”",
  title: "The title",
  fairnessKey: "The fairness key",
  workspace: "The workspace",
};

/** Throws the gateway's refusal again, with the form's name for the field that it begins with. */
export function throwInPlainWords(error) {
  error.message = error.message.replace(/^`([\w.]+)`/, (quoted, name) => TITLES[name] ?? quoted);
  throw error;
}

export function requiredNumber(text, title, example, least) {
  const value = wholeNumber(text, title, least);
  if (value === null) throw new Error(`${title} is blank. Give a whole number, such as ${example}.`);
  return value;
}

export const priorityOf = (text) => requiredNumber(text, "The priority", 0);

const textOrNull = (text) => text.trim() || null;
const usesText = (uses) => uses.map(({ name, key }) => (key === null ? name : `${name}=${key}`)).join(", ");

export const FLOW_FIELDS = [
  {
    name: "workspace",
    title: "Workspace",
    placeholder: "None",
    hint: "Its runs go to one machine of the pool.",
    parse: textOrNull,
  },
  {
    name: "fairnessKey",
    title: "Fairness key",
    placeholder: "None",
    hint: "Such as a customer. Keys take turns.",
    parse: textOrNull,
  },
  {
    name: "throttles",
    title: "Throttles",
    placeholder: "None",
    hint: "Each a name, or name=key. Use commas.",
    write: usesText,
    parse: throttleUses,
    canShow: (uses) => JSON.stringify(throttleUses(usesText(uses))) === JSON.stringify(uses),
  },
];

export const CHOICES_FIELD = {
  name: "choices",
  title: "Choices",
  placeholder: "Any result",
  hint: "One on each line. A person gets a button for each.",
  rows: 2,
  write: (choices) => choices?.join("\n") ?? "",
  parse: (text) => orNull(text.split("\n").map(textOrNull).filter(Boolean)),
};

// Numbers go as they were typed. Through a float, 1e999 would become null.
const exactJson = (text) =>
  JSON.parse(text, (_key, value, { source }) => (typeof value === "number" ? JSON.rawJSON(source) : value));

function isJsonStructure(text) {
  try {
    return /^\s*[[{]/.test(text) && Boolean(JSON.parse(text));
  } catch {
    return false;
  }
}

/** A `body`, and its `format`, which is `formatAtFirst` until it is touched. */
export function bodyFields(session, title, hint, formatAtFirst = "") {
  const { body = "", format = formatAtFirst } = session.actions.asking?.draft.touched ?? {};
  const warning = !format && isJsonStructure(body) && "This goes as text, unless you choose JSON below.";
  return [
    { name: "body", title, hint, warning, rows: 4 },
    { name: "format", title: "Send as", options: FORMATS },
  ];
}

export function bodyOf({ body, format }, title) {
  if (!format) return body;
  let value;
  try {
    value = exactJson(body);
  } catch (error) {
    throw new Error(`${title} is not JSON. Mend it, or send it as text. ${error.message}`);
  }
  if (value === null) throw new Error(`${title} cannot be null.`);
  return value;
}

/** On the viewer's clock, as 2030-01-31T09:30:00. */
export function localTime(instant) {
  const date = new Date(instant);
  return new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}

/** Null for nothing. A time that names no zone is on the viewer's clock. */
export function instantOf(text, title) {
  if (!text.trim()) return null;
  const [, day, time = "00:00", zone = ""] = text.normalize("NFKC").trim().match(TIME) ?? [];
  const date = new Date(`${day}T${time}${zone}`);
  // A browser takes 31 February for a day in March.
  if (!day || Number.isNaN(date.getTime()) || !new Date(day).toISOString().startsWith(day))
    throw new Error(`${title} must be a date and time, such as 2030-01-31 09:30.`);
  return date.toISOString();
}
