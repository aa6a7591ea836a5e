// What the gateway says became of a person's work, in words.

import { shortId, titleOf } from "../format.js";
import { whyEnded } from "../words.js";

/** What `ending` and the others need of a delegation. */
export const FATE = `
  state endReason lifecycle acceptedMessage { sequence } run { id endReason } task { state endReason }`;

/** The task that a delegation carries, or else the delegation itself. */
export const workOf = ({ id, task }) =>
  task ? { id: task.id, title: titleOf(task) } : { id, title: `Request ${shortId(id)}` };

/** Why it has ended. Null while it is open. */
export function ending(delegation) {
  const { endReason } = delegation.task ?? delegation;
  return endReason && whyEnded(endReason);
}

/** Null unless a completed run has left its work unfinished. */
export function whyUnfinished(run, delegation) {
  const { endReason, state } = delegation.task ?? delegation;
  const isLastRun = delegation.run.id === run.id;
  if (state === "COMPLETED" && isLastRun) return null;
  if (endReason && isLastRun) return whyEnded(endReason);
  if (delegation.lifecycle === "REUSABLE") return null;
  return isLastRun
    ? "A message came as you sent it, so it is queued again. Take it to read that, and finish."
    : "A message came as you sent it, and it has been taken again.";
}

/** `delegation` is null if the gateway no longer shows it, as when another worker has the task. */
export function whyLost(run, delegation) {
  if (!delegation) return "";
  const reason = delegation.run.id === run.id && delegation.run.endReason;
  if (reason === "DONE") return "It was answered from another page.";
  if (reason === "RUN_LOST" && !ending(delegation)) return "Its hold lapsed, or was released.";
  if (reason === "HANDED_BACK" && !ending(delegation))
    return "It went back to the queue, as it does when you are drained.";
  return ending(delegation) ?? (reason ? whyEnded(reason) : "");
}
