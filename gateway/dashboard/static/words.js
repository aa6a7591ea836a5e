// The API's codes, in words. A code that only a newer gateway knows is shown by its name.

import { label } from "./format.js";

export const REASONS = ["DISABLED", "PAUSED", "UNPINNED_DEFINITION", "NOT_READY", "AT_CAPACITY"];
export const KINDS = ["HUMAN", "GROUP", "QUEUE", "AI_AGENT", "SERVICE_ACCOUNT", "EXTERNAL_WORK_SYSTEM"];

const NOT_READY = new Map([
  ["never_reported", "It has never reported."],
  ["heartbeat_expired", "Its reports have stopped."],
  ["enrichment_unavailable", "The directory is not answering."],
  ["recipient_missing", "The directory no longer has its recipient."],
]);

/** A reporter's own reason is shown as it was given. */
export const whyNotReady = (reason) => NOT_READY.get(reason) ?? reason;

const inWords = (words) => (code) => words[code] ?? label(code);

export const whyNoMachine = inWords({
  ACQUIRE_TIMEOUT: "no slot was free",
  SPEND_CAP: "it has reached a cap on its machines or its spend",
  POOL_DISABLED: "it is drained, or no longer in the settings",
  DRIVER_ERROR: "its driver cannot bring up a machine",
});

export const whyEnded = inWords({
  DONE: "Its work was done.",
  RUN_FAILED: "Its run failed.",
  RUN_LOST: "Its worker fell silent, and the run was lost.",
  TIMED_OUT: "Its run passed the time allowed.",
  BUDGET_SPENT: "It spent its budget.",
  DEADLINE_PASSED: "Its deadline passed.",
  CANCELLED: "It was cancelled.",
  HANDED_BACK: "It was handed back.",
  PARENT_ENDED: "The work that it was part of ended unfinished.",
});

export const whyRunEnded = inWords({
  RUN_FAILED: "The run failed.",
  RUN_LOST: "The worker fell silent, and the run was lost.",
  TIMED_OUT: "The run passed the time allowed.",
  BUDGET_SPENT: "The budget was spent.",
  DEADLINE_PASSED: "The deadline passed.",
  CANCELLED: "The work was cancelled.",
  HANDED_BACK: "The work was handed back.",
  PARENT_ENDED: "The work that it was part of ended unfinished.",
});

export function whyAskedToAbort(cause, isStopping) {
  if (cause === "HANDED_BACK") return "The worker is being drained.";
  if (cause === "CANCELLED") return isStopping ? "The delegation is stopping." : "A message was withdrawn.";
  return whyRunEnded(cause);
}

export const briefWait = inWords({
  NOT_DUE: "Not due yet",
  THROTTLED: "Throttled",
  NO_MATCHING_WORKER: "No worker matches",
  NO_ELIGIBLE_WORKER: "No match can bid",
  NO_MACHINE: "No machine",
  NOT_TAKEN: "Not taken yet",
});
