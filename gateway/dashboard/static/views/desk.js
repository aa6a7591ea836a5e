// What a person sees who signs in with a worker's token.

import { h } from "../dom.js";
import { labelText, nameOf, titleOf } from "../format.js";
import { ago, card, chips, code, empty, heading, loaded, muted, said, when } from "../parts/basics.js";
import { content } from "../parts/content.js";
import { actionBar, actionButton } from "../parts/controls.js";
import { watchForMoves } from "../parts/steady.js";
import { PAGE, PAGE_AND_ONE, PAGE_INFO, Pager, table } from "../parts/tables.js";
import { availability, isMerelyAway, take } from "./desk-actions.js";
import { deadline, heldCard, leftCard } from "./desk-cards.js";
import { decisions, isDecision } from "./desk-decisions.js";
import { workOf } from "./desk-outcomes.js";
import { blockers } from "./worker.js";

const OPEN_TASKS = `subscription ($after: String) { live {
  tasks(filter: {states: [QUEUED]}, orderBy: QUEUE, first: ${PAGE}, after: $after) {
    totalCount ${PAGE_INFO}
    nodes { id title priority submitter createdAt notBefore deadline labels { key value } choices body }
  }
} }`;
const REQUESTS = `subscription ($id: ID!) { live { worker(id: $id) {
  waitingDelegations(first: ${PAGE_AND_ONE}) { id starter createdAt pendingMessage { body } }
} } }`;

const taskColumns = (session) => ({
  Task: (task) => [said(titleOf(task)), h("div.small.muted", "from ", said(task.submitter)), deadline(task)],
  Labels: ({ labels }) => chips(labels.map(labelText).map(code), 3),
  Priority: ({ priority }) => String(priority),
  Submitted: ({ createdAt }) => ago(createdAt),
  Action: (task) =>
    new Date(task.notBefore) > Date.now()
      ? muted("Due ", when(task.notBefore))
      : actionButton(session, take(session, workOf({ task }), { taskId: task.id })),
});

const requestColumns = (session) => ({
  Request: (request) => [workOf(request).title, h("div.small.muted", "from ", said(request.starter))],
  Message: ({ pendingMessage }) => pendingMessage && content(pendingMessage.body),
  Started: ({ createdAt }) => ago(createdAt),
  Action: (request) => actionButton(session, take(session, workOf(request), { delegationId: request.id })),
});

function requests(session) {
  const live = session.live(REQUESTS, { id: session.viewer.workerId });
  const list = ({ worker: { waitingDelegations: waiting } }) => [
    table(waiting.slice(0, PAGE), requestColumns(session)),
    waiting.length > PAGE && h("p.muted", "More are waiting. They are shown as you take these."),
  ];
  return (
    (live.error || live.data?.worker?.waitingDelegations.length > 0) &&
    card("Sent to you", loaded(live, list))
  );
}

function openTasks(session, live, pager) {
  const rows = (tasks) => {
    const toTake = tasks.filter((task) => !isDecision(task));
    if (!toTake.length) return h("p.muted", "Nothing but the decisions above.");
    return [h("p.muted", "A task's body is shown once you have taken it."), table(toTake, taskColumns(session))];
  };
  const list = ({ tasks }) => pager.connection(tasks, rows, empty("No task is waiting for you"));
  return card("Open to you", loaded(live, list));
}

/** Gives advice where the person can act, and otherwise the blockers as an operator sees them. */
function whyNoWork(worker, waiting) {
  const { eligibility, readiness } = worker;
  // Being away keeps nobody from a decision, so it is worth a card only beside other work.
  const tasks = waiting.data?.tasks?.nodes ?? [];
  if (!eligibility.reason || (isMerelyAway(worker) && tasks.every(isDecision))) return null;
  const advice = {
    NOT_READY: readiness.fence !== null && "You are away. Press “I am available” to take work.",
    AT_CAPACITY: "You hold as much as you may. Complete something, or hand it back.",
  }[eligibility.reason];
  return card("Why you cannot take work", advice ? h("p", advice) : blockers(worker));
}

function standing({ eligibility, readiness }) {
  if (["PAUSED", "DISABLED"].includes(eligibility.reason)) return eligibility.reason.toLowerCase();
  return readiness.ready ? "available" : "away";
}

/** Runs after the drawing. It never takes the cursor from someone who is typing. */
function moveFocus({ desk, actions }) {
  const target = document.getElementById(desk.focusOn);
  if (!target) return;
  desk.focusOn = null;
  // The card now shows that it was taken, and the notice could cover its messages.
  if (!actions.notice?.isProblem) actions.dismissNotice();
  if (!document.activeElement.matches("textarea")) target.focus();
}

export function deskView(session, address) {
  const { desk } = session;
  desk.noteRuns();
  if (desk.focusOn) queueMicrotask(() => moveFocus(session));
  watchForMoves(session);
  const page = () => {
    const { worker } = desk;
    const pager = new Pager(address);
    const waiting = session.live(OPEN_TASKS, { after: pager.after });
    const held = new Set(desk.runs.map((run) => workOf(run.delegation).id));
    return [
      heading(
        "My tasks",
        [said(nameOf(worker)), " · ", standing(worker)],
        actionBar(session, [availability(session, worker)]),
      ),
      desk.runs.slice(0, PAGE).map((run) => heldCard(session, run)),
      desk.runs.length > PAGE && h("p.muted", "You hold more. They are shown as you finish these."),
      desk.answers.begun.filter(({ id }) => !held.has(id)).map((work) => leftCard(session, work)),
      decisions(session, waiting, pager.after),
      whyNoWork(worker, waiting),
      requests(session),
      openTasks(session, waiting, pager),
    ];
  };
  return loaded(desk.live, page);
}
