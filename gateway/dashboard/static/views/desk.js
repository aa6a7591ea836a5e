// What a person sees who signs in with a worker's token.

import { h } from "../dom.js";
import { label, labelText, nameOf, titleOf } from "../format.js";
import { newKey } from "../link/api.js";
import {
  ago,
  card,
  chips,
  code,
  content,
  empty,
  heading,
  loaded,
  muted,
  said,
  when,
} from "../parts/basics.js";
import { actionBar, actionButton } from "../parts/controls.js";
import { PAGE, PAGE_INFO, Pager, table } from "../parts/tables.js";
import { jsonOrText } from "../typed.js";
import { HOLD_SECONDS, titleOfRun } from "./desk-keeping.js";
import { blockers } from "./worker.js";

const OPEN_TASKS = `subscription ($after: String) { live {
  tasks(filter: {states: [QUEUED]}, orderBy: QUEUE, first: ${PAGE}, after: $after) {
    totalCount nodes { id title priority submitter createdAt notBefore labels { key value } } ${PAGE_INFO}
  }
} }`;

const isAborting = (session, { id }) => session.desk.runs.some((run) => run.id === id && run.abortRequested);
const ASKED_TO_STOP =
  "It has been cancelled, or has run out of time, and is taken from you within 10 seconds. " +
  "If you complete it first, your result may still count.";

function availability(session, { readiness }) {
  const ready = !readiness.ready;
  return {
    verb: ready ? "I am available" : "I am away",
    isPrimary: ready,
    whyNot: readiness.fence === null ? "Your directory says whether you are available." : null,
    async perform() {
      await session.desk.report(ready);
      return ready ? "You are available." : "You are away.";
    },
  };
}

const take = (session, worker, task) => ({
  verb: "Take",
  subject: task.id,
  whyNot: worker.eligibility.reason && "You cannot take work now.",
  async perform() {
    const input = { key: newKey(), workerId: worker.id, taskId: task.id, ttlSeconds: HOLD_SECONDS };
    const { run } = await session.api.mutate("beginRun", input, { fields: "run { id }" });
    if (!run)
      throw new Error(
        "It cannot be taken yet: it is not due, is kept for another worker, or has no machine.",
      );
    return ["You have taken ", said(titleOf(task)), "."];
  },
});

const complete = (session, run) => ({
  verb: "Complete",
  subject: run.id,
  isPrimary: true,
  dialog: {
    title: `Complete ${titleOfRun(run)}`,
    fields: () => [
      {
        name: "result",
        title: "Result",
        hint: "Your answer, as text or as JSON.",
        rows: 5,
        warning: isAborting(session, run) && ASKED_TO_STOP,
      },
    ],
  },
  async perform(typed) {
    const result = typed.result.trim() ? jsonOrText(typed.result.trim(), "The result") : null;
    await session.desk.settle(run, {
      outcome: "COMPLETED",
      disposition: "COMPLETED",
      result,
    });
    return ["You have completed ", said(titleOfRun(run)), "."];
  },
});

const handBack = (session, run) => ({
  verb: "Hand back",
  subject: run.id,
  async perform() {
    await session.desk.settle(run, { outcome: "ABORTED", requeue: true });
    return ["You have handed back ", said(titleOfRun(run)), "."];
  },
});

function runCard(session, run) {
  const { task } = run.delegation;
  // A task's first message is its body.
  const messages = run.messages.filter(({ sequence }) => !task || sequence > 1);
  return h(
    "section.card.standing.good",
    { "data-key": run.id },
    h("h2", said(titleOfRun(run))),
    task && content(task.body),
    messages.map(({ kind, body }) => h("div", muted(label(kind)), content(body))),
    run.abortRequested
      ? h("p.alert.warn", ASKED_TO_STOP)
      : h(
          "p.muted",
          "It is yours while this page is open, and otherwise until ",
          when(run.claim.expiresAt),
          ".",
        ),
    h("div.actions", actionBar(session, [complete(session, run), handBack(session, run)])),
  );
}

const columns = (session, worker) => ({
  Task: (task) => [said(titleOf(task)), h("div.small.muted", "from ", said(task.submitter))],
  Labels: ({ labels }) => chips(labels.map(labelText).map(code), 3),
  Priority: ({ priority }) => String(priority),
  Submitted: ({ createdAt }) => ago(createdAt),
  Action: (task) =>
    new Date(task.notBefore) > Date.now()
      ? muted("Due ", when(task.notBefore))
      : actionButton(session, take(session, worker, task)),
});

export function deskView(session, address) {
  const pager = new Pager(address);
  const open = session.live(OPEN_TASKS, { after: pager.after });
  const page = ({ worker }) => {
    const rows = (tasks) => table(tasks, columns(session, worker));
    const list = ({ tasks }) => pager.connection(tasks, rows, empty("No task is waiting for you"));
    return [
      heading("My tasks", said(nameOf(worker)), actionBar(session, [availability(session, worker)])),
      worker.runs.slice(0, PAGE).map((run) => runCard(session, run)),
      worker.runs.length > PAGE && h("p.muted", "You hold more. They are shown as you finish these."),
      worker.eligibility.reason && card("Why you cannot take work", blockers(worker)),
      card("Open to you", h("p.muted", "A task's body is shown once you have taken it."), loaded(open, list)),
    ];
  };
  return loaded(session.desk.live, page);
}
