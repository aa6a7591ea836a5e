// What a person can do on My tasks.

import { count } from "../format.js";
import { parseJson } from "../json.js";
import { newKey } from "../network/api.js";
import { said } from "../parts/basics.js";
import { HAND_BACK, HOLD_SECONDS } from "./desk-heartbeat.js";
import { markId, readThrough, unreadAfter } from "./desk-messages.js";
import { ending, whyUnfinished, workOf } from "./desk-outcomes.js";

/** If the page goes between taking a task and answering it, others soon get their turn. */
const DECIDING_SECONDS = 120;

export const headingId = (work) => `title-${work.id}`;

export function availability(session, { readiness }) {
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

/** `named` has the `taskId` or the `delegationId`. */
export const take = ({ api, desk }, work, named) => ({
  verb: "Take",
  subject: work.id,
  whyNot: desk.worker.eligibility.reason && "You cannot take work now.",
  async perform() {
    const input = { key: newKey(), workerId: desk.worker.id, ttlSeconds: HOLD_SECONDS, ...named };
    const { run } = await api.mutate("beginRun", input, { fields: "run { id }" });
    if (!run) {
      const why = named.taskId ? "is not due, is kept for another worker," : "has no message waiting,";
      throw new Error(`It cannot be taken now: it ${why} or has no machine.`);
    }
    desk.answers.change(work, { note: null });
    desk.focusOn = headingId(work);
    return ["You have taken ", said(work.title), "."];
  },
});

function resultOf({ text, isJson }) {
  if (!text.trim()) return null;
  try {
    return isJson ? parseJson(text) : text.trim();
  } catch (error) {
    throw new Error(`Your answer is not JSON. Correct it, or untick “Send as JSON”. ${error.message}`);
  }
}

/**
 * Gives the run the messages that the person has read, since any that it left would queue the work again.
 * Throws if there is one that they have not read. Resolves to the delegation, as it then is.
 */
async function takeReadMessages(session, run) {
  const fields = `run { abortRequested delegation {
    state pendingMessage { sequence } acceptedMessage { sequence } ${unreadAfter(readThrough(session, run))}
  } }`;
  for (;;) {
    const payload = await session.api.mutate("continueRun", { id: run.id, key: newKey() }, { fields });
    const { abortRequested, delegation } = payload.run;
    if (delegation.unread.some(({ state }) => state !== "CANCELLED")) {
      session.desk.focusOn = markId(run);
      session.actions.closeDialog();
      throw new Error("Your answer was not sent: a new message has come. Read it, and mark it as read.");
    }
    const hasMore = delegation.pendingMessage?.sequence <= readThrough(session, run);
    if (abortRequested || !hasMore) return { ...delegation, abortRequested };
  }
}

async function sendAnswer(session, run, result) {
  const { desk, actions } = session;
  const work = workOf(run.delegation);
  // If an earlier try went through unanswered, the run has ended, and settling it again tells how.
  const before = await takeReadMessages(session, run).catch((error) => {
    if (error.code !== "ENDED") throw error;
  });
  // On a card the person is told of a cancellation, and may answer all the same. One click has no such moment.
  if (desk.deciding && before?.state === "STOPPING")
    throw new Error(`Your answer was not sent. ${ending(await desk.settle(run, HAND_BACK)) ?? ""}`);
  // A run that is asked to abort is given no more messages, so those that were read have to be dropped.
  const dropsRest = before?.abortRequested && (before.pendingMessage || before.state === "STOPPING");
  const finish = dropsRest ? "ALWAYS" : "IF_NO_INPUTS";
  const after = await desk.settle(run, { outcome: "COMPLETED", disposition: "COMPLETED", result, finish });
  const why = whyUnfinished(run, after);
  if (why) {
    desk.answers.change(work, { note: `Your answer was recorded, but did not complete it. ${why}` });
    actions.closeDialog();
    throw new Error(`Your answer was recorded, but did not complete “${work.title}”. ${why}`);
  }
  desk.answers.forget(work);
  if (after.lifecycle === "REUSABLE")
    return ["You have answered ", said(work.title), ". It stays open for further messages."];
  const hasMissedOne = dropsRest && after.acceptedMessage?.sequence > before.acceptedMessage?.sequence;
  const done = run.delegation.task?.choices
    ? ["You have answered “", said(result), "” to "]
    : "You have completed ";
  return [done, said(work.title), ".", hasMissedOne && " A last message came too late to be shown."];
}

/** For a task that the person holds. */
export const choose = (session, run, choice) => ({ perform: () => sendAnswer(session, run, choice) });

export const isMerelyAway = ({ eligibility, readiness }) =>
  eligibility.reason === "NOT_READY" && eligibility.blockers.length === 1 && readiness.fence !== null;

export const whyNotDecide = (worker) =>
  worker.eligibility.reason && !isMerelyAway(worker) ? "You cannot take work now." : null;

/** Takes a waiting task and answers it. A person who is away is available for just that long. */
export async function decide(session, task, choice) {
  const { desk } = session;
  const isAway = isMerelyAway(desk.worker);
  desk.deciding = task.id;
  try {
    if (isAway) await desk.report(true);
    await sendAnswer(session, await takeToDecide(session, task), choice);
  } finally {
    // If this fails, the page shows that they are available.
    if (isAway) await desk.report(false).catch(() => {});
    desk.deciding = null;
  }
}

async function takeToDecide({ api, desk }, task) {
  const input = { key: newKey(), workerId: desk.worker.id, taskId: task.id, ttlSeconds: DECIDING_SECONDS };
  const fields = "run { id messages { sequence } delegation { id task { id title choices } } }";
  const { run } = await api.mutate("beginRun", input, { fields }).catch((error) => {
    const why = { CONFLICT: "It has just been taken.", ENDED: "It has just ended." }[error.code];
    throw new Error(`Your answer was not sent. ${why ?? error.message}`);
  });
  if (!run) throw new Error("Your answer was not sent. A throttle or a full pool holds the task back.");
  // The person has read the body alone, and a task that has run before is taken for a later message.
  if (run.messages[0].sequence > 1) {
    desk.focusOn = headingId(task);
    throw new Error("Your answer was not sent: the task has messages. Read them, and answer again.");
  }
  return run;
}

export function complete(session, run) {
  const work = workOf(run.delegation);
  const askFirst = {
    title: `Complete ${work.title} with no answer?`,
    text: "You have typed nothing, so whoever asked gets an empty result.",
    confirm: "Complete with no answer",
  };
  return {
    verb: "Complete",
    subject: run.id,
    isPrimary: true,
    // Typing does not draw the page again, so the answer is read at the click.
    async prepare() {
      const answer = session.desk.answers.of(work);
      const result = resultOf(answer);
      return {
        dialog: answer.text.trim() ? null : askFirst,
        perform: () => sendAnswer(session, run, result),
      };
    },
  };
}

export const handBack = ({ desk }, run) => ({
  verb: "Hand back",
  subject: run.id,
  async perform() {
    const work = workOf(run.delegation);
    const why = ending(await desk.settle(run, HAND_BACK));
    desk.answers.change(work, { note: why ?? "You handed it back." });
    return why ? [said(work.title), ` has ended. ${why}`] : ["You have handed back ", said(work.title), "."];
  },
});

export const discard = ({ desk }, work) => ({
  verb: "Discard",
  subject: work.id,
  dialog: { title: `Discard your answer to ${work.title}?`, text: "It cannot be brought back." },
  async perform() {
    desk.answers.forget(work);
    return "Your answer is discarded.";
  },
});

/** Calls `signOut`, having first asked if the person would lose anything by it. */
export function askToSignOut({ desk, actions, trouble }, signOut) {
  const [held, typed] = [desk.runs.length, desk.answers.begun.length];
  if (!held && !typed) return signOut();
  const losses = [
    held > 0 && !trouble && "hands back the work that you hold",
    held > 0 && trouble && "may leave you holding your work, since the gateway is not answering",
    typed > 0 && `discards ${count(typed, "answer")} that you have typed`,
  ];
  actions.start({
    verb: "Sign out",
    dialog: { title: "Sign out?", text: `This ${losses.filter(Boolean).join(", and ")}.` },
    perform: signOut,
  });
}
