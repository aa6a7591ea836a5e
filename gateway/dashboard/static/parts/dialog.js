// What an action asks before it is carried out, and what it says afterwards.

import { h } from "../dom.js";
import { alert, muted } from "./basics.js";
import { button, select } from "./controls.js";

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
  return h(
    each.rows || each.isWide ? "div.field.wide" : "div.field",
    { "data-key": each.name },
    h("label", { for: `field-${each.name}` }, each.title),
    control(actions, each),
    h("div", { id: `hint-${each.name}` }, each.warning && h("p.warning", each.warning), muted(each.hint)),
  );
}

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
    { "aria-labelledby": "dialog-title", onclose: () => actions.setDialogAside() },
    h(
      "form.stack",
      { onsubmit },
      h("h2", { id: "dialog-title" }, action.dialog.title),
      action.dialog.text && h("p", action.dialog.text),
      h(
        "div.fields",
        actions.fields.map((each) => field(actions, each)),
      ),
      h(
        "footer.stack",
        problem && alert(problem),
        h(
          "div.actions",
          button("Close", () => actions.closeDialog()),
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

export function notice(actions) {
  const { content, isProblem } = actions.notice;
  const dismiss = button("Dismiss", () => actions.dismissNotice());
  return h(
    `div.alert.notice.${isProblem ? "bad" : "good"}`,
    { "data-key": "notice" },
    h("div", { role: isProblem && "alert" }, content),
    dismiss,
  );
}
