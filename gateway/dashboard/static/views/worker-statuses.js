// Pausing, draining, disabling, archiving and resuming: one worker, or many.
//
// All go through the mutations for many workers, which name no version. So each is safe to send again.
// A target has any `whyNot`. One worker has `current`. Many have a `subject`, `filter`, `find` and `onChanged`.

import { count, moment, nameOf, number } from "../format.js";
import { changeEach } from "../network/many.js";
import { said } from "../parts/basics.js";
import { wholeNumber } from "../typed.js";
import { impactOf } from "./worker-impact.js";

const STANDING = "query ($id: ID!) { worker(id: $id) { status archivedAt drainDeadline } }";
const LONGEST_DRAIN_MINUTES = 365 * 24 * 60;
const MOST_IDS = 500;

/** `build` is given the workers, and what to call them. */
function action(verb, target, build) {
  const common = { verb, subject: target.subject, whyNot: target.whyNot };
  if (target.current) return { ...common, ...build([target.current()], nameOf(target.current())) };
  async function prepare() {
    const workers = await target.find();
    if (!workers.length) throw new Error("None of the selected workers is in this list any more.");
    const { dialog, perform } = build(workers, count(workers.length, "worker"));
    return { dialog: { ...dialog, names: workers.map(nameOf) }, perform };
  }
  return { ...common, prepare };
}

function noteField({ current }) {
  const hint = current ? "Why, for whoever looks next." : "Why. It replaces the notes that they have.";
  const value = current?.().statusNote;
  return { name: "note", title: "Note", value, hint, isWide: true, isLive: Boolean(current) };
}

/** More workers than one filter can name are counted by the filter that found them. */
function impact(session, target, workers) {
  const named = { ids: workers.map(({ id }) => id), archived: Boolean(workers[0].archivedAt) };
  return () => impactOf(session, workers.length > MOST_IDS ? target.filter : named);
}

const noteOf = (typed) => typed.note.trim() || null;

async function change(session, target, workers, done, { mutation, type, filter, ...input }) {
  // The gateway takes the archived only where the filter asks for them.
  const archived = Boolean(workers[0].archivedAt);
  const inputFor = (ids) => ({ filter: { ids, archived, ...filter }, ...input });
  const ids = workers.map(({ id }) => id);
  const tally = await changeEach(session.api, mutation, ids, inputFor, type);
  if (target.current) return outcomeForOne(session, workers[0], done, tally, input);
  const { changed, skipped } = tally;
  const left = ids.length - changed - skipped;
  const rest = [
    skipped > 0 && `${number(skipped)} skipped, as another principal's or as disabled.`,
    left > 0 && `${number(left)} needed no change, or had just ${archived ? "left" : "entered"} the archive.`,
    changed > 0 && "deadlineSeconds" in input && "Any that had an earlier deadline keep it.",
  ].filter(Boolean);
  if (!changed) throw new Error(["Nothing was changed.", ...rest].join(" "));
  target.onChanged();
  return [`${done} ${count(changed, "worker")}.`, ...rest].join(" ");
}

/** A count of changes does not say where the worker stands, so that is read afterwards. */
async function outcomeForOne(session, before, done, { changed, skipped }, input) {
  const name = said(nameOf(before));
  const { worker } = await session.api.query(STANDING, { id: before.id }).catch(() => ({}));
  if (!worker) return changed ? [name, " was changed."] : ["Nothing was changed about ", name, "."];
  const standing = worker.archivedAt ? "archived" : worker.status.toLowerCase();
  const wanted = input.status?.toLowerCase() ?? ("deadlineSeconds" in input ? "paused" : "archived");
  if (!changed && (skipped || standing !== wanted)) throw new Error(`Nothing was changed: it is ${standing}.`);
  if (!("deadlineSeconds" in input)) return changed ? [`${done} `, name, "."] : [name, ` is ${standing} already.`];
  if (!worker.drainDeadline) return [name, " is paused, and holds nothing."];
  const until = moment(worker.drainDeadline);
  if (worker.drainDeadline === before.drainDeadline || !changed)
    return [name, ` keeps its earlier deadline, ${until}. For a later one, resume it first.`];
  return ["Draining ", name, ` until ${until}.`];
}

export const pause = (session, target) =>
  action("Pause", target, (workers, name) => ({
    dialog: {
      title: `Pause ${name}?`,
      text: "A paused worker gets no new work. What it holds goes on.",
      preview: impact(session, target, workers),
      fields: () => [noteField(target)],
    },
    perform(typed) {
      const note = noteOf(typed);
      // With no note to give, workers that are paused already keep their notes.
      const filter = note ? {} : { statuses: ["ACTIVE", "DISABLED"] };
      const input = { mutation: "setWorkersStatus", filter, status: "PAUSED", note };
      return change(session, target, workers, "Paused", input);
    },
  }));

export const disable = (session, target) =>
  action("Disable", target, (workers, name) => ({
    dialog: {
      title: `Disable ${name}?`,
      text: "A disabled worker gets no new work until it is resumed. What it holds goes on.",
      preview: impact(session, target, workers),
      fields: () => [noteField(target)],
    },
    perform(typed) {
      const input = { mutation: "setWorkersStatus", status: "DISABLED", note: noteOf(typed) };
      return change(session, target, workers, "Disabled", input);
    },
  }));

export const drain = (session, target) =>
  action("Drain", target, (workers, name) => ({
    dialog: {
      title: `Drain ${name}?`,
      text: "A draining worker is paused at once. At the deadline its runs are asked to abort, and 10 seconds later what is left is revoked.",
      preview: impact(session, target, workers),
      fields: () => [{ name: "minutes", title: "Deadline, in minutes", value: "10" }, noteField(target)],
    },
    perform(typed) {
      const minutes = wholeNumber(typed.minutes, "The deadline", 0, LONGEST_DRAIN_MINUTES);
      if (minutes === null) throw new Error("Give a deadline of 0 minutes or more.");
      const input = { mutation: "drainWorkers", deadlineSeconds: 60 * minutes, note: noteOf(typed) };
      return change(session, target, workers, "Draining", input);
    },
  }));

export const archive = (session, target) =>
  action("Archive", target, (workers, name) => ({
    dialog: {
      title: `Archive ${name}?`,
      text: "An archived worker is disabled, and left out of lists and counts. Resuming it brings it back.",
      preview: impact(session, target, workers),
    },
    perform: () =>
      change(session, target, workers, "Archived", { mutation: "archiveWorkers", type: "WorkersInput" }),
  }));

export const resume = (session, target) =>
  action("Resume", target, (workers, name) => ({
    dialog: !target.current && {
      title: `Resume ${name}?`,
      text: "Each becomes active and loses its note, whether it was paused, draining, disabled or archived.",
    },
    perform: () =>
      change(session, target, workers, "Resumed", { mutation: "setWorkersStatus", status: "ACTIVE" }),
  }));
