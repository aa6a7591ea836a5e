// The waiting tasks that have choices, each of which a person answers with one click.
//
// Nothing may slide under a finger. So a new task joins at the end, and one that has gone keeps its place and
// its size until the person clears it.

import { h } from "../dom.js";
import { labelText, titleOf } from "../format.js";
import { ago, card, chips, code, said } from "../parts/basics.js";
import { ROOMY, content } from "../parts/content.js";
import { button } from "../parts/controls.js";
import { PAGE } from "../parts/tables.js";
import { decide, whyNotDecide } from "./desk-actions.js";
import { choiceButtons, deadline } from "./desk-cards.js";

const MOST_SHOWN = 2 * PAGE;
const OUTCOMES = `subscription ($ids: [ID!]) { live {
  tasks(filter: {ids: $ids}, first: ${PAGE}) { nodes { id state result } }
} }`;
const GONE = {
  RUNNING: "Someone else has taken it.",
  COMPLETED: "Someone else has answered it.",
  CANCELLED: "It was cancelled.",
  EXPIRED: "Its deadline has passed.",
};

/** The gateway shows the body only while the person could take the task. */
export const isDecision = ({ choices, body }) => choices !== null && body !== null;

/** By task id, in the order shown: each `task` as it was last listed, and whether it still `waits`. */
function places({ scratch }, live, after) {
  if (scratch.decisions?.after !== after) scratch.decisions = { after, shown: new Map() };
  const { shown } = scratch.decisions;
  if (live.isStale || !live.data?.tasks) return shown;
  for (const place of shown.values()) place.waits = false;
  for (const task of live.data.tasks.nodes.filter(isDecision))
    shown.set(task.id, Object.assign(shown.get(task.id) ?? {}, { task, waits: true }));
  for (const [id, { waits }] of shown) if (!waits && shown.size > MOST_SHOWN) shown.delete(id);
  return shown;
}

/** Asks the gateway what became of those that have gone, since the receipt for an answer may have been lost. */
function noteOutcomes(session, gone) {
  const open = gone.filter(({ outcome }) => outcome?.state !== "COMPLETED").slice(-PAGE);
  if (!open.length) return;
  const found = session.live(OUTCOMES, { ids: open.map(({ task }) => task.id) }).data?.tasks?.nodes ?? [];
  for (const place of open) place.outcome = found.find(({ id }) => id === place.task.id);
}

/** Null while it can be answered. */
function whyOver({ desk }, { task, waits, outcome }) {
  if (desk.deciding === task.id) return null;
  if (outcome?.state === "COMPLETED" && outcome.result !== null) return ["Answered: ", said(outcome.result)];
  if (desk.runs.some(({ delegation }) => delegation.task?.id === task.id)) return "You hold it. Answer it above.";
  return waits ? null : (GONE[outcome?.state] ?? "It is no longer waiting here.");
}

function decision(session, place) {
  const { task } = place;
  const over = whyOver(session, place);
  const whyNot = over ? "It is no longer waiting." : whyNotDecide(session.desk.worker);
  const answer = (choice) => ({
    whyNot,
    // A notice would cover the next task's buttons.
    async perform() {
      await decide(session, task, choice);
      place.outcome = { state: "COMPLETED", result: choice };
    },
  });
  return h(
    over ? "li.decision.over" : "li.decision",
    { "data-key": task.id },
    h("h3", said(titleOf(task))),
    // On a line of its own, since its width changes as it counts down.
    h("div.countdown", deadline(task)),
    chips(task.labels.map(labelText).map(code), 6),
    content(task.body, ROOMY),
    choiceButtons(session, task, "waiting", answer),
    h(
      "p.outcome",
      h("strong", { "aria-live": "polite" }, over),
      !over && ["From ", said(task.submitter), ", ", ago(task.createdAt)],
    ),
  );
}

/** `live` has the page of waiting tasks that follows the cursor `after`. */
export function decisions(session, live, after) {
  const shown = places(session, live, after);
  const gone = [...shown.values()].filter(({ waits }) => !waits);
  noteOutcomes(session, gone);
  const clear = () => {
    for (const { task } of gone) shown.delete(task.id);
    session.redraw();
  };
  return (
    shown.size > 0 &&
    card(
      "For you to decide",
      h("ol.decisions", [...shown.values()].map((place) => decision(session, place))),
      h("div.actions", button("Clear the finished ones", clear, { disabled: !gone.length })),
    )
  );
}
