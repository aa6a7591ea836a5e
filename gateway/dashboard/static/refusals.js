// The gateway's refusals of an input, which name the API's arguments, in the words of the page.

const BAD_VALUE = ["INVALID_INPUT", "LIMIT_EXCEEDED"];
const NOT_IN_ENUM = /Value '(.*)' does not exist in '\w+' enum/s;
const LONGEST_QUOTE = 60;
const FILTERS = {
  search: "the search",
  labels: "labels",
  "labels.key": "a label's key",
  "labels.values": "a label's values",
  capabilities: "a capability",
  owners: "an owner",
  ids: "ids",
  queueId: "the queue",
  forWorker: "the worker",
  workerId: "the worker",
  machineId: "the machine",
};

const argumentIn = (message) => message.match(/`([\w.]+)`/)?.[1];

/** `titles` maps each argument to what the page calls it. Null if the message names none of them. */
export function reworded(message, titles) {
  const name = argumentIn(message);
  if (!Object.hasOwn(titles, name)) return null;
  const text = message
    .replace(`\`${name}\``, titles[name])
    .replace("must not contain NUL or an unpaired surrogate", "has a character that is not allowed");
  return text[0].toUpperCase() + text.slice(1);
}

/** What a query's error says is wrong with the view's address. Null if the fault lies elsewhere. */
export function faultOfAddress({ code, message }) {
  if (code === "CURSOR_EXPIRED") return "This address names a page that the log no longer keeps.";
  if (code === "CURSOR_INVALID" || (BAD_VALUE.includes(code) && argumentIn(message) === "after"))
    return "This address names a page that the list does not have.";
  if (!BAD_VALUE.includes(code)) return null;
  const choice = message.match(NOT_IN_ENUM)?.[1].slice(0, LONGEST_QUOTE);
  if (choice !== undefined) return `This address asks for “${choice}”, which is not one of the choices here.`;
  const problem = reworded(message, FILTERS);
  return problem && `A filter cannot be used. ${problem}`;
}
