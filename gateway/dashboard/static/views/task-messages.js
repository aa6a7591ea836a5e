// A task's inbox: what it was sent, and what its children reported.

import { h } from "../dom.js";
import { label } from "../format.js";
import { card, content, inline, loaded, muted } from "../parts/basics.js";
import { delegationLink, taskLink } from "../parts/links.js";
import { PAGE_AND_ONE, Pager } from "../parts/tables.js";

const MESSAGES = `subscription ($id: ID!, $after: Int!) { live { task(id: $id) {
  messages(afterSequence: $after, first: ${PAGE_AND_ONE}) {
    id sequence kind state body sourceTask { id title } sourceDelegation { id }
  }
} } }`;
/** The first message is the task's body, which has a card of its own. */
const BODY_SEQUENCE = 1;
const KINDS = { INPUT: "Message", CHILD_UPDATE: "Progress of", CHILD_COMPLETION: "End of" };
const STATES = { QUEUED: "Not taken yet", APPLIED: "Taken", SETTLED: "Dealt with", CANCELLED: "Withdrawn" };

function line({ id, kind, state, body, sourceTask, sourceDelegation }) {
  const source = sourceTask ? taskLink(sourceTask) : sourceDelegation && delegationLink(sourceDelegation);
  return h(
    "li",
    { "data-key": id },
    h(
      "div.spread",
      inline(h("strong", KINDS[kind] ?? label(kind)), source ?? (kind !== "INPUT" && "a child")),
      muted(STATES[state] ?? label(state)),
    ),
    body !== null && content(body),
  );
}

export function messagesOf(session, address, { id }) {
  const pager = new Pager(address, "messages");
  const live = session.live(MESSAGES, { id, after: Number(pager.after) || BODY_SEQUENCE });
  if (!live.error && !pager.after && !live.data?.task?.messages.length) return null;
  const list = (messages) => h("ol.entries", messages.map(line));
  const show = ({ task }) => pager.list(task?.messages ?? [], (last) => last.sequence, list);
  return card("Messages", loaded(live, show));
}
