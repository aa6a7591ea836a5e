// The body and the messages on a card. A message is new until the person marks it as read.

import { h } from "../dom.js";
import { loaded, muted } from "../parts/basics.js";
import { ROOMY, content } from "../parts/content.js";
import { button } from "../parts/controls.js";
import { PAGE } from "../parts/tables.js";
import { workOf } from "./desk-outcomes.js";

const SENDERS = {
  INPUT: "Message",
  CHILD_UPDATE: "Progress of a subtask",
  CHILD_COMPLETION: "A subtask ended",
};

// The id is in the text, as a session has one live query for each text.
const conversation = (id) => `subscription ($after: Int!) { live { delegation(id: ${JSON.stringify(id)}) {
  task { body }
  messages(afterSequence: $after, first: ${PAGE}) { id sequence kind state body run { id result } }
} } }`;

export const answerId = (work) => `answer-${work.id}`;
export const markId = (run) => `mark-${run.id}`;

/** The first message of a run is what the person took it for, so it needs no marking. */
export const readThrough = ({ desk }, run) =>
  Math.max(desk.answers.of(workOf(run.delegation)).readThrough, run.messages[0]?.sequence ?? 0);

const isUnread = ({ kind, state, sequence }, through) =>
  kind === "INPUT" && state !== "CANCELLED" && sequence > through;

/** Selects a delegation's `unread` messages: the inputs that follow `sequence`. */
export const unreadAfter = (sequence) =>
  `unread: messages(afterSequence: ${sequence}, first: ${PAGE}, inputsOnly: true) { state }`;

function message({ id, kind, state, body, run }, isNew, isLastOfItsRun) {
  const answer = state === "SETTLED" && isLastOfItsRun ? run?.result : null;
  return h(
    `li.message.${isNew ? "warn" : "plain"}`,
    { "data-key": id },
    h(
      "div.inline.small",
      muted(SENDERS[kind] ?? "Message"),
      isNew && h("span.badge", "New"),
      state === "CANCELLED" && h("span.badge", "Cancelled"),
    ),
    content(body, ROOMY),
    answer != null && [h("div.small.muted", "Answered"), content(answer)],
  );
}

export function messages(session, run) {
  const { id, task, acceptedMessage } = run.delegation;
  const through = readThrough(session, run);
  // A task's first message is its body, which stays above the others.
  const [least, newest] = [task ? 1 : 0, acceptedMessage?.sequence ?? 0];
  const turnedTo = (session.scratch.messagesAfter ??= {});
  const after = Math.max(turnedTo[run.id] ?? Math.min(newest - PAGE, through - 1), least);
  const turn = (to) => {
    turnedTo[run.id] = to;
    session.redraw();
  };

  const show = ({ delegation }) => {
    if (!delegation) return null;
    const shown = delegation.messages;
    const last = shown.at(-1)?.sequence ?? after;
    const markRead = () => {
      session.desk.answers.change(workOf(run.delegation), { readThrough: last });
      session.desk.focusOn = last < newest ? markId(run) : answerId(workOf(run.delegation));
      session.actions.dismissNotice();
      turn(null);
    };
    const item = (each, index) =>
      message(each, isUnread(each, through), each.run?.id !== shown[index + 1]?.run?.id);
    return [
      delegation.task && content(delegation.task.body, ROOMY),
      h("ol.messages", { "aria-label": "Messages", "aria-live": "polite" }, shown.map(item)),
      h(
        "div.actions",
        shown.some((each) => isUnread(each, through)) &&
          button("Mark as read", markRead, { id: markId(run), "data-key": "mark" }),
        after > least && button("Earlier messages", () => turn(after - PAGE), { "data-key": "earlier" }),
        shown.length === PAGE &&
          last < newest &&
          button("Later messages", () => turn(last + PAGE < newest ? last : newest - PAGE), {
            "data-key": "later",
          }),
      ),
    ];
  };
  return loaded(session.live(conversation(id), { after }), show);
}
