// The changes of tasks and delegations, in words: what happened, to which worker or child, and why.
//
// Each telling has a `title`, and may have a `state` to show beside it, a `detail`, the `value` that was sent
// or given, and `isByWorker` where a worker did it in its principal's name.

import { label } from "../format.js";
import { whyAskedToAbort, whyEnded, whyRunEnded } from "../words.js";
import { badge, chips, muted } from "./basics.js";
import { DIFFERENCES, difference } from "./differences.js";
import { delegationLink, taskLink, workerLink } from "./links.js";

/** Bodies, updates and results may be long, so only a timeline asks for them. */
export function workChangeFields({ withContent = false } = {}) {
  const ifWanted = (fields) => (withContent ? fields : "");
  const shared = `cause ${ifWanted("update")}
    message {
      sequence kind ${ifWanted("body")}
      sourceTask { id title state } sourceDelegation { id } sourceRun { outcome }
    }
    run { attempt outcome endReason worker { id displayName } ${ifWanted("result")} }`;
  return `
    ... on DelegationChanged { delegationAction delegationState ${shared} }
    ... on TaskChanged { taskAction taskState ${DIFFERENCES} ${shared} }`;
}

// A run or a message may have been pruned before its change.
const workerOf = (run) => (run ? workerLink(run.worker) : "a worker");
const nameOf = (message) => (message ? `Message ${message.sequence}` : "A message");

function childReport({ kind, body, sourceTask, sourceDelegation, sourceRun }) {
  const child = sourceTask ? taskLink(sourceTask) : sourceDelegation && delegationLink(sourceDelegation);
  const name = child ? ["The child ", child] : "A child";
  const told = { value: body, isByWorker: Boolean(sourceRun) };
  if (kind === "CHILD_UPDATE") return { ...told, title: [name, " reported progress"] };
  // A task may have been retried since, so its state is given as today's.
  if (sourceTask)
    return { ...told, title: [name, " ended"], detail: [muted("now"), badge(sourceTask.state)] };
  return { ...told, title: [name, sourceRun ? " finished a run" : " ended"], state: sourceRun?.outcome };
}

function messageQueued({ message, run }) {
  if (message && message.kind !== "INPUT") return childReport(message);
  return run
    ? { title: `${nameOf(message)} queued again` }
    : { title: `${nameOf(message)} sent`, value: message?.body };
}

const withdrawn = ({ message }) => ({ title: `${nameOf(message)} withdrawn` });

const taken = ({ run }) => ({
  title: ["Taken by ", workerOf(run)],
  detail: run?.attempt > 1 && muted(`Attempt ${run.attempt}`),
  isByWorker: true,
});

const progressed = ({ run, update }) => ({
  title: ["Progress reported by ", workerOf(run)],
  value: update,
  isByWorker: true,
});

const askedToAbort = ({ run, cause, delegationState }) => ({
  title: ["Asked ", workerOf(run), " to abort"],
  detail: cause && muted(whyAskedToAbort(cause, delegationState === "STOPPING")),
});

const runEnded = ({ run }) => ({
  title: ["The run on ", workerOf(run), " ended"],
  state: run?.outcome,
  detail: whyItEnded(run),
  value: run?.result,
  isByWorker: run?.endReason !== "RUN_LOST",
});

const whyItEnded = (run) => run?.endReason && run.endReason !== "DONE" && muted(whyRunEnded(run.endReason));

const edited = (title, fields) => ({ title, detail: chips(fields.map((each) => difference(each))) });

/** The log has one action for several things, which differ in what else they carry. */
function taskUpdated(change) {
  const { fields, message, run, actor, taskState } = change;
  if (fields.length) return edited("Edited", fields);
  if (message) return withdrawn(change);
  if (run && taskState !== "RUNNING") return runEnded(change);
  if (run) return { title: ["New messages taken by ", workerOf(run)], isByWorker: true };
  return { title: actor ? "Edited" : "Now open to any matching worker" };
}

function requeued(change) {
  const { run } = change;
  if (!run) return { title: "Woken by a message or a child's report" };
  const detail = whyItEnded(run) || muted("It has more to do.");
  return {
    ...runEnded(change),
    title: ["Queued again after its run on ", workerOf(run)],
    state: null,
    detail,
  };
}

function taskEnded({ taskState, cause, run }) {
  const isRunsDoing = Boolean(run) && ["DONE", "RUN_FAILED"].includes(cause);
  return {
    title: ["Ended", run && [" on ", workerOf(run)]],
    state: taskState,
    detail: whyWorkEnded(cause),
    value: isRunsDoing ? run.result : null,
    isByWorker: isRunsDoing,
  };
}

const whyWorkEnded = (cause) => cause && cause !== "DONE" && muted(whyEnded(cause));

const OF_TASKS = {
  UPDATED: taskUpdated,
  ESCALATED: ({ fields }) => edited("Escalated", fields),
  TAKEN: taken,
  SUSPENDED: ({ run }) => ({
    title: ["Suspended by ", workerOf(run)],
    detail: muted("It waits for a child or a message."),
    isByWorker: true,
  }),
  REQUEUED: requeued,
  CANCEL_REQUESTED: ({ run, cause }) => ({
    title: ["Told to cancel, and asked ", workerOf(run), " to abort"],
    detail: cause !== "CANCELLED" && whyWorkEnded(cause),
  }),
  ENDED: taskEnded,
  PROGRESSED: progressed,
  MESSAGE_QUEUED: messageQueued,
  ABORT_REQUESTED: askedToAbort,
};

const OF_DELEGATIONS = {
  MESSAGE_QUEUED: messageQueued,
  MESSAGE_CANCELLED: ({ message }) => ({ title: `${nameOf(message)} cancelled` }),
  RUN_BEGUN: (change) => ({ ...taken(change), title: ["Run begun on ", workerOf(change.run)] }),
  MESSAGES_APPLIED: ({ message, run }) => ({
    title: [
      message?.sequence > 1 ? `Messages up to ${message.sequence}` : nameOf(message),
      " taken by ",
      workerOf(run),
    ],
    isByWorker: true,
  }),
  RUN_UPDATED: (change) => (change.cause ? askedToAbort(change) : progressed(change)),
  RUN_SETTLED: runEnded,
  REPORT_REFUSED: () => ({ title: "Not reported to its parent, which was stopping or had ended" }),
  STOP_REQUESTED: ({ cause }) => ({
    title: "Told to stop",
    detail: cause !== "CANCELLED" && whyWorkEnded(cause),
  }),
  SEALED: ({ delegationState, cause }) => ({
    title: "Ended",
    state: delegationState,
    detail: whyWorkEnded(cause),
  }),
};

export function tellWork(change) {
  // A change of another type, from a newer gateway, has no action.
  const action = change.taskAction ?? change.delegationAction ?? "CHANGED";
  return (change.taskAction ? OF_TASKS : OF_DELEGATIONS)[action]?.(change) ?? { title: label(action) };
}
