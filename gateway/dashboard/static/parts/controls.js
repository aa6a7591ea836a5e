// Buttons, and the controls that keep a list's filters in the address.

import { keyOf } from "../actions.js";
import { h } from "../dom.js";
import { label } from "../format.js";
import { said } from "./basics.js";

export const button = (text, onclick, attributes = {}) =>
  h("button", { type: "button", onclick, ...attributes }, text);

export function actionButton({ actions }, action) {
  const isPending = actions.pending !== null && keyOf(actions.pending) === keyOf(action);
  // The second click of a double click would land on whatever the first has put there.
  const onclick = (event) => event.detail < 2 && actions.start(action);
  return button(action.verb, onclick, {
    // Or a button that has the focus could turn into its neighbour.
    "data-key": action.verb,
    class: action.isPrimary && "primary",
    disabled: Boolean(action.whyNot),
    title: action.whyNot ?? (actions.pending && "Another action is under way."),
    // Unlike `disabled`, this leaves the focus where it is.
    "aria-disabled": actions.pending && "true",
    "aria-busy": isPending && "true",
  });
}

/** The buttons, and in words why any is disabled. */
export function actionBar(session, actions) {
  const offered = actions.filter(Boolean);
  const reasons = new Set(offered.map(({ whyNot }) => whyNot).filter(Boolean));
  return [
    offered.map((action) => actionButton(session, action)),
    [...reasons].map((reason) => h("p.why-not", reason)),
  ];
}

/** `options` maps each value to its text. */
export function select(attributes, options) {
  const listed = Object.entries(options).map(([value, text]) =>
    h("option", { value, "data-key": value }, text),
  );
  return h("select", attributes, listed);
}

export const labelled = (names) => Object.fromEntries(names.map((name) => [name, label(name)]));

export function choice(address, name, title, options) {
  const onchange = (event) => address.filter({ [name]: event.target.value });
  return select({ "aria-label": title, value: address.get(name), onchange }, options);
}

export function searchBox(address, placeholder) {
  const oninput = (event) => address.filter({ search: event.target.value });
  return h("input", {
    type: "search",
    "aria-label": "Search",
    placeholder,
    value: address.get("search"),
    oninput,
  });
}

/** Each entry adds one more value of `name`, which `terms` then shows. */
export function termBox(address, name, title, placeholder) {
  // Also on leaving the box, so that no action runs under a filter that is typed but not in force.
  const onchange = ({ target }) => {
    const term = target.value.trim();
    target.value = "";
    if (term) address.filter({ [name]: address.plus(name, term) });
  };
  return h(
    "form.term",
    { onsubmit: (event) => event.preventDefault(), "data-key": name },
    h("input", { name: "term", "aria-label": title, placeholder, autocomplete: "off", onchange }),
    h("span.small.muted", "Press Enter to filter"),
  );
}

/** The filters that no control shows, each with a way to drop it. `titles` maps each name to its title. */
export function terms(address, titles) {
  const term = (name, value) => {
    const drop = () => address.filter({ [name]: address.all(name).filter((each) => each !== value) });
    return button([`${titles[name]}: `, said(value), " ×"], drop, {
      class: "chip",
      title: "Drop this filter",
    });
  };
  const shown = Object.keys(titles).flatMap((name) => address.all(name).map((value) => term(name, value)));
  return shown.length > 0 && h("div.inline", { "data-key": "terms" }, shown);
}
