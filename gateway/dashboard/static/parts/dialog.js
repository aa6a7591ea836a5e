// What an action asks before it is carried out, and what it says afterwards.

import { h } from "../dom.js";
import { number } from "../format.js";
import { alert, brief, muted, said } from "./basics.js";
import { button, select } from "./controls.js";

const MOST_NAMES = 200;

function control(actions, { name, value, options, rows, placeholder }) {
  const oninput = (event) => actions.type(name, event.target.value);
  const shared = { id: `field-${name}`, value, oninput, placeholder, "aria-describedby": `hint-${name}` };
  if (options) return select(shared, options);
  return rows ? h("textarea", { ...shared, rows }) : h("input", { ...shared, autocomplete: "off" });
}

function ticks(actions, { name, title, value, choices }) {
  const tick = ([choice, text]) => {
    const others = value.filter((each) => each !== choice);
    const onchange = (event) => actions.type(name, event.target.checked ? [...others, choice] : others);
    return h("label.tick", h("input", { type: "checkbox", checked: value.includes(choice), onchange }), text);
  };
  return h("fieldset.wide", h("legend", title), Object.entries(choices).map(tick));
}

function field(actions, each) {
  if (each.choices) return ticks(actions, each);
  const warning = each.warning || (each.change && changed(each.change));
  return h(
    each.rows || each.isWide ? "div.field.wide" : "div.field",
    { "data-key": each.name },
    h("label", { for: `field-${each.name}` }, each.title),
    control(actions, each),
    h("div", { id: `hint-${each.name}` }, warning && h("p.warning", warning), muted(each.hint)),
  );
}

const changed = ({ was, is }) => [
  "Changed meanwhile from ",
  said(was || "none"),
  " to ",
  said(is || "none"),
  ".",
];

const named = (names) =>
  h(
    "ul.named",
    { "aria-label": "What this will touch", tabindex: names.length > 8 && 0 },
    names.slice(0, MOST_NAMES).map((name) => h("li", brief(name))),
    names.length > MOST_NAMES && h("li.muted", `and ${number(names.length - MOST_NAMES)} more`),
  );

export function dialog(actions) {
  const { action, problem } = actions.asking;
  const isPending = actions.pending !== null;
  const onsubmit = (event) => {
    event.preventDefault();
    actions.confirm();
  };
  const busy = isPending && "true";
  return h(
    "dialog",
    { "aria-labelledby": "dialog-title", onclose: () => actions.closeDialog() },
    h(
      "form.stack",
      { onsubmit },
      h("h2", { id: "dialog-title" }, action.dialog.title),
      action.dialog.text && h("p", action.dialog.text),
      action.dialog.names && named(action.dialog.names),
      action.dialog.preview?.(),
      h(
        "div.fields",
        actions.fields.map((each) => field(actions, each)),
      ),
      h(
        "footer.stack",
        problem && alert(problem),
        h(
          "div.actions",
          actions.hasDraft && button("Discard", () => actions.discard(), { "data-key": "discard" }),
          button("Close", () => actions.closeDialog(), { "data-key": "close" }),
          h(
            "button.primary",
            { "aria-disabled": busy, "aria-busy": busy },
            action.dialog.confirm ?? action.verb,
          ),
        ),
        isPending && h("p.muted", "Waiting for the gateway. Closing this does not undo it."),
      ),
    ),
  );
}

function notice(actions, { content, isProblem }, lasting) {
  return h(
    `div.alert.notice.${isProblem ? "bad" : "good"}`,
    { "data-key": lasting ? "lasting" : "notice" },
    h("div", { role: isProblem && "alert" }, content),
    button("Dismiss", () => actions.dismissNotice(lasting)),
  );
}

export const notices = (actions) => [
  actions.lasting.map((each) => notice(actions, each, each)),
  actions.notice && notice(actions, actions.notice),
];
