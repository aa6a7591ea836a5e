// Pausing, draining, disabling, archiving and resuming: one worker, or many.
//
// All go through the mutations for many workers, which name no version. So each is safe to send again.
// A target has a `name`, a `filter` and any `whyNot`. One worker also has `current`, and many have `onChanged`.

import { count, number } from "../format.js";
import { wholeNumber } from "../typed.js";

// The gateway changes 200 workers in a commit, and answers after the last.
const PATIENCE_FOR_MANY_MS = 600_000;

function noteField({ current }) {
  const hint = current ? "Why, for whoever looks next." : "Why. It replaces the notes that they have.";
  return { name: "note", title: "Note", value: current?.().statusNote, hint, isWide: true };
}

const noteOf = (typed) => typed.note.trim() || null;

async function change(session, target, done, mutation, input, type) {
  const options = {
    fields: "changed skipped",
    type,
    patienceMs: target.current ? undefined : PATIENCE_FOR_MANY_MS,
  };
  const { changed, skipped } = await session.api.mutate(
    mutation,
    { filter: target.filter, ...input },
    options,
  );
  const skips = `${number(skipped)} skipped, as another principal's or as disabled.`;
  if (skipped && !changed) throw new Error(`Nothing was changed: ${skips}`);
  target.onChanged?.();
  if (!changed) return "Nothing needed changing.";
  return `${done} ${target.current ? target.name : count(changed, "worker")}. ${skipped ? skips : ""}`;
}

const hasStatus = (target, status) => () => target.current?.().status === status;

export const pause = (session, target) => ({
  verb: "Pause",
  whyNot: target.whyNot,
  dialog: {
    title: `Pause ${target.name}?`,
    text: "A paused worker gets no new work. What it holds goes on.",
    fields: () => [noteField(target)],
  },
  perform(typed) {
    const note = noteOf(typed);
    // With no note to give, those that are paused already keep theirs.
    const filter = note ? target.filter : { ...target.filter, statuses: ["ACTIVE", "DISABLED"] };
    return change(session, target, "Paused", "setWorkersStatus", { filter, status: "PAUSED", note });
  },
  isDone: hasStatus(target, "PAUSED"),
});

export const disable = (session, target) => ({
  verb: "Disable",
  whyNot: target.whyNot,
  dialog: {
    title: `Disable ${target.name}?`,
    text: "A disabled worker gets no new work until it is resumed. What it holds goes on.",
    fields: () => [noteField(target)],
  },
  perform: (typed) =>
    change(session, target, "Disabled", "setWorkersStatus", { status: "DISABLED", note: noteOf(typed) }),
  isDone: hasStatus(target, "DISABLED"),
});

export const drain = (session, target) => ({
  verb: "Drain",
  whyNot: target.whyNot,
  dialog: {
    title: `Drain ${target.name}?`,
    text: "A draining worker is paused at once. At the deadline its runs are asked to abort, and 10 seconds later what is left is revoked.",
    fields: () => [{ name: "minutes", title: "Deadline, in minutes", value: "10" }, noteField(target)],
  },
  perform(typed) {
    const minutes = wholeNumber(typed.minutes, "The deadline", 0);
    if (minutes === null) throw new Error("Give a deadline of 0 minutes or more.");
    return change(session, target, "Draining", "drainWorkers", {
      deadlineSeconds: 60 * minutes,
      note: noteOf(typed),
    });
  },
  isDone: () => Boolean(target.current?.().drainDeadline),
});

export const archive = (session, target) => ({
  verb: "Archive",
  whyNot: target.whyNot,
  dialog: {
    title: `Archive ${target.name}?`,
    text: "An archived worker is disabled, and left out of lists and counts. Resuming it brings it back.",
  },
  perform: () => change(session, target, "Archived", "archiveWorkers", {}, "WorkersInput"),
  isDone: () => Boolean(target.current?.().archivedAt),
});

export const resume = (session, target) => ({
  verb: "Resume",
  whyNot: target.whyNot,
  dialog: !target.current && {
    title: `Resume ${target.name}?`,
    text: "Each becomes active and loses its note, whether it was paused, draining, disabled or archived.",
  },
  perform: () => change(session, target, "Resumed", "setWorkersStatus", { status: "ACTIVE" }),
  isDone: hasStatus(target, "ACTIVE"),
});
