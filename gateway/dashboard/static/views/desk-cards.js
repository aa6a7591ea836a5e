// The card of work that a person holds, and what is left of it once they do not.

import { h } from "../dom.js";
import { duration, labelText, moment, secondsSince } from "../format.js";
import { chips, code, said, when } from "../parts/basics.js";
import { actionBar } from "../parts/controls.js";
import { steadyButton } from "../parts/steady.js";
import { choose, complete, discard, handBack, headingId } from "./desk-actions.js";
import { answerId, messages } from "./desk-messages.js";
import { workOf } from "./desk-outcomes.js";

const SOON_SECONDS = 300;
// A task that was given no deadline has one ten years ahead.
const NO_LIMIT_SECONDS = 9 * 365 * 86_400;

function countdown(title, instant) {
  const left = -secondsSince(instant);
  if (left > NO_LIMIT_SECONDS) return null;
  const tone = left <= 0 ? "bad" : left < SOON_SECONDS ? "warn" : "plain";
  return h(
    `time.badge.${tone}`,
    { datetime: new Date(instant).toISOString(), title: moment(instant) },
    left > 0 ? `${title} in ${duration(Math.ceil(left))}` : `${title} passed`,
  );
}

export const deadline = (task) => countdown("Deadline", task.deadline);

const timeOut = ({ startedAt }, { timeoutSeconds }) =>
  timeoutSeconds && countdown("Time-out", Date.parse(startedAt) + 1000 * timeoutSeconds);

function whyAborting({ delegation: { task, state } }, { drainDeadline }) {
  if (task?.state === "EXPIRED") return "Its deadline has passed, so an answer can no longer complete it.";
  const hurry = task ? "It is taken from you within 10 seconds. " : "";
  if (state === "STOPPING")
    return task
      ? `It has been cancelled. ${hurry}If you complete it first, your answer may still count.`
      : "It has been stopped. Please hand it back.";
  if (drainDeadline) return "Your work is being drained. Complete it now, or hand it back.";
  return `You are asked to stop. ${hurry}If you complete it first, your answer may still count.`;
}

function answerBox({ desk }, work, isHeld) {
  const { text, isJson } = desk.answers.of(work);
  const oninput = (event) => desk.answers.change(work, { text: event.target.value });
  const onchange = (event) => desk.answers.change(work, { isJson: event.target.checked });
  return h(
    "div.field.answer",
    { "data-key": "answer" },
    h("label", { for: answerId(work) }, "Your answer"),
    h("textarea", { id: answerId(work), value: text, oninput, dir: "auto" }),
    isHeld && h("label.tick", h("input", { type: "checkbox", checked: isJson, onchange }), "Send as JSON"),
  );
}

/** `where` tells one set of a task's buttons from another, and `answer` gives the action for a choice. */
export function choiceButtons(session, task, where, answer, id = null) {
  const subject = `${where} ${task.id}`;
  const choiceButton = (choice) => {
    const element = steadyButton(session, { ...answer(choice), verb: choice, subject }, `${subject} ${choice}`);
    element.dir = "auto";
    return element;
  };
  return h(
    "div.choices",
    { id, role: "group", "aria-label": "Your answer", tabindex: id && -1, "data-key": "choices" },
    task.choices.map(choiceButton),
  );
}

// Both cards have one key and one shape, so a person who loses a run as they type keeps the cursor.
const workCard = (work, tone, limits, ...rest) =>
  h(
    `section.card.standing.work.${tone}`,
    { "data-key": work.id, "aria-labelledby": headingId(work) },
    h("header.heading", h("h2", { id: headingId(work), tabindex: -1 }, said(work.title)), limits),
    rest,
  );

export function heldCard(session, run) {
  const { task, starter } = run.delegation;
  const work = workOf(run.delegation);
  return workCard(
    work,
    run.abortRequested ? "warn" : "good",
    task && h("div.inline", timeOut(run, task), deadline(task)),
    h(
      "div.inline.small.muted",
      { "data-key": "origin" },
      h("span", "From ", said(starter)),
      task && chips(task.labels.map(labelText).map(code), 6),
    ),
    messages(session, run),
    run.abortRequested &&
      h("p.alert.warn", { role: "alert", "data-key": "abort" }, whyAborting(run, session.desk.worker)),
    task?.choices
      ? choiceButtons(session, task, "held", (choice) => choose(session, run, choice), answerId(work))
      : answerBox(session, work, true),
    h(
      "div.actions",
      { "data-key": "held" },
      actionBar(session, [!task?.choices && complete(session, run), handBack(session, run)]),
      !run.abortRequested &&
        h(
          "span.small.muted",
          "If you close this page, it stays yours until ",
          when(run.claim.expiresAt),
          ".",
        ),
    ),
  );
}

export const leftCard = (session, work) =>
  workCard(
    work,
    "plain",
    h("div.inline", h("span.badge.plain", "No longer yours")),
    h("p.muted", work.note ?? "You held it when this page was last open.", " What you typed is kept."),
    answerBox(session, work, false),
    h("div.actions", { "data-key": "left" }, actionBar(session, [discard(session, work)])),
  );
