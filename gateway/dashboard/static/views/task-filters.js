// The task list's filters: as they stand in the address, as the API takes them, and their controls.

import { h } from "../dom.js";
import { button, choice, labelled, searchBox, select, termBox, terms } from "../parts/controls.js";
import { labelMatches, orNull, searchText } from "../typed.js";
import { OPEN_STATES } from "./task-bulk.js";
import { instantOf, localTime } from "./task-fields.js";

export const STATES = [...OPEN_STATES, "COMPLETED", "FAILED", "CANCELLED", "EXPIRED"];
const ORDERS = { "": "Newest first", OLDEST: "Oldest first", QUEUE: "In the order of taking" };
const END_REASONS = {
  "": "Any reason",
  ...labelled(["DONE", "RUN_FAILED", "RUN_LOST", "TIMED_OUT", "BUDGET_SPENT", "DEADLINE_PASSED"]),
  ...labelled(["CANCELLED", "HANDED_BACK", "PARENT_ENDED"]),
};
const CHILDREN = { "": "Included", none: "Left out", only: "Only children" };
const MINUTES = { "15m": 15, "1h": 60, "24h": 24 * 60, "7d": 7 * 24 * 60 };
const PERIODS = {
  "": "At any time",
  "15m": "In the last 15 minutes",
  "1h": "In the last hour",
  "24h": "In the last 24 hours",
  "7d": "In the last 7 days",
  between: "Between two times",
};

const FURTHER_FILTERS = ["reason", "ended", "from", "to", "ranOn", "version", "parent", "children"];
export const FILTERS = ["search", "state", "label", "queue", "worker", ...FURTHER_FILTERS];

function chosen(address, name, known) {
  const value = address.get(name);
  if (value && !known.includes(value))
    throw new Error(`This address asks for “${value}”, which is not one of the choices here.`);
  return value || null;
}

/** The result moves only once a minute, so that the live queries are not begun again at each drawing. */
const minutesAgo = (minutes) => new Date((Math.floor(Date.now() / 60_000) - minutes) * 60_000).toISOString();

/** Gives the `state`, the `order`, and the `rest` as a TaskFilter. Throws if the address makes no sense. */
export function readFilters(address) {
  const minutes = MINUTES[chosen(address, "ended", Object.keys(PERIODS))];
  const reason = chosen(address, "reason", Object.keys(END_REASONS));
  const children = chosen(address, "children", Object.keys(CHILDREN));
  const [from, to] = ["from", "to"].map((name) => instantOf(address.get(name), `The filter “${name}”`));
  return {
    state: chosen(address, "state", ["OPEN", ...STATES]) ?? "",
    order: chosen(address, "order", ["NEWEST", ...Object.keys(ORDERS)]) ?? "NEWEST",
    rest: {
      search: searchText(address.get("search")),
      labels: orNull(labelMatches(address.all("label"))),
      queueId: address.get("queue") || null,
      forWorker: address.get("worker") || null,
      endReasons: reason && [reason],
      endedAfter: from ?? (minutes ? minutesAgo(minutes) : null),
      endedBefore: to,
      workerId: address.get("ranOn").trim() || null,
      definitionVersion: address.get("version").trim() || null,
      parentId: address.get("parent").trim() || null,
      hasParent: children && children === "only",
    },
  };
}

const titled = (name, title, control) =>
  h("div.field", { "data-key": name }, h("label", { for: `filter-${name}` }, title), control);

function textFilter(address, name, title, placeholder) {
  const oninput = (event) => address.filter({ [name]: event.target.value });
  const attributes = { id: `filter-${name}`, value: address.get(name), placeholder, oninput };
  return titled(name, title, h("input", { ...attributes, autocomplete: "off" }));
}

/** The address has the time in UTC, so that it means the same to whoever is sent it. */
function timeFilter(address, name, title) {
  const instant = instantOf(address.get(name), title);
  const oninput = ({ target }) =>
    address.filter({ ended: "between", [name]: target.value && new Date(target.value).toISOString() });
  const attributes = { id: `filter-${name}`, type: "datetime-local", max: "9999-01-01T00:00", oninput };
  // Setting the value while it is being typed would wipe the parts that are filled in so far.
  const isTyping = document.activeElement?.id === attributes.id;
  const value = instant ? localTime(instant).slice(0, 16) : "";
  return titled(name, title, h("input", isTyping ? attributes : { ...attributes, value }));
}

function furtherFilters(address) {
  const period = address.has("from", "to") ? "between" : address.get("ended");
  const list = (name, title, value, options, dropped) => {
    const onchange = (event) => address.filter({ [name]: event.target.value, ...dropped });
    return titled(name, title, select({ id: `filter-${name}`, value, onchange }, options));
  };
  return h(
    "div.further-filters",
    { "data-key": "further" },
    list("reason", "End reason", address.get("reason"), END_REASONS),
    list("ended", "Ended", period, PERIODS, { from: null, to: null }),
    period === "between" && [timeFilter(address, "from", "From"), timeFilter(address, "to", "To")],
    textFilter(address, "ranOn", "Last worker", "Its id"),
    textFilter(address, "version", "Definition version", "Of the last run"),
    textFilter(address, "parent", "Parent", "Its id"),
    list("children", "Children", address.get("children"), CHILDREN),
  );
}

/** `states` maps each choice of state to its text. */
export function filterControls(session, address, states) {
  const { scratch } = session;
  scratch.hasFurtherFilters ||= address.has(...FURTHER_FILTERS);
  const unfold = () => {
    scratch.hasFurtherFilters = true;
    session.redraw();
  };
  return [
    h(
      "div.filters",
      searchBox(address, "Search by title or id"),
      termBox(address, "label", "Label", "Label: key=value"),
      choice(address, "state", "State", states),
      choice(address, "order", "Order", ORDERS),
      !scratch.hasFurtherFilters && button("More filters", unfold),
    ),
    scratch.hasFurtherFilters && furtherFilters(address),
    terms(address, { label: "Label", queue: "Queue", worker: "Open to" }),
  ];
}
