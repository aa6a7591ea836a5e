// Making, editing, pausing, resuming and deleting a throttle.

import { number } from "../format.js";
import { said } from "../parts/basics.js";
import { LIMITS, limitsText } from "../parts/throttles.js";
import { reworded } from "../refusals.js";
import { wholeNumber } from "../typed.js";

const PRESENT = `{ throttles { name ${LIMITS} } }`;
const NO_LIMIT = "none";
const TITLES = {
  name: "The name",
  maxRunning: "The number of runs at once",
  "rate.count": "The number of starts",
  "rate.perSeconds": "The window",
};

function action(verb, session, name, rest) {
  const whyNot = session.may("MODERATE") ? null : "Changing throttles needs the scope MODERATE.";
  return { verb, subject: name, whyNot, ...rest };
}

/** A put makes or replaces whatever has the name, so each action first looks at what that is. */
const find = async (session, name) => (await session.api.query(PRESENT)).throttles.find((each) => each.name === name);

async function findOrFail(session, name) {
  const present = await find(session, name);
  if (!present) throw new Error("Nothing was changed: the throttle is gone.");
  return present;
}

/** Gives its limits afterwards, in words. */
async function put(session, input) {
  const { throttle } = await session.api
    .mutate("putThrottle", input, { fields: `throttle { ${LIMITS} }` })
    .catch((error) => {
      throw Object.assign(error, { message: reworded(error.message, TITLES) ?? error.message });
    });
  return limitsText(throttle);
}

const limitFields = ({ maxRunning, rate }) =>
  [
    { name: "maxRunning", title: "Runs at once", value: maxRunning, hint: "0 pauses it.", isWide: true },
    { name: "count", title: "Starts", value: rate?.count, hint: "The most runs that begin in any window." },
    { name: "perSeconds", title: "Window, in seconds", value: rate?.perSeconds, placeholder: "1" },
  ].map((field) => ({ placeholder: "No limit", ...field, value: String(field.value ?? ""), isLive: true }));

const maxRunningOf = (text) => wholeNumber(text, TITLES.maxRunning, 0);

function rateOf(typed) {
  const count = wholeNumber(typed.count, TITLES["rate.count"], 1);
  const perSeconds = wholeNumber(typed.perSeconds, TITLES["rate.perSeconds"], 1);
  return count === null ? null : { count, perSeconds: perSeconds ?? 1 };
}

export const create = (session) =>
  action("New throttle", session, null, {
    isPrimary: true,
    dialog: {
      title: "A new throttle",
      text: "Its limits hold for each key by itself, over the tasks that name it.",
      confirm: "Create",
      fields: () => [{ name: "name", title: "Name", isWide: true }, ...limitFields({})],
    },
    async perform(typed) {
      const input = { name: typed.name.trim(), maxRunning: maxRunningOf(typed.maxRunning), rate: rateOf(typed) };
      if (!input.name) throw new Error("The name is blank.");
      if (typed.perSeconds.trim() && !input.rate) throw new Error("A window needs a number of starts.");
      if (await find(session, input.name))
        throw new Error("A throttle has this name already. Edit that one, or choose another name.");
      return ["Created ", said(input.name), `: ${await put(session, input)}.`];
    },
  });

/** `current` gives the throttle as it is at that moment. A field follows that until it is touched. */
export function edit(session, current) {
  const { name } = current();
  return action("Edit", session, name, {
    dialog: {
      title: `Edit ${name}`,
      text: "The new limits hold for queued tasks too. Open runs go on.",
      confirm: "Save",
      fields: () => limitFields(current()),
    },
    async perform(typed, { touched }) {
      if (!Object.keys(touched).length) return "You changed nothing, so nothing was sent.";
      const input = { name };
      if ("maxRunning" in touched) input.maxRunning = maxRunningOf(typed.maxRunning);
      if ("count" in touched || "perSeconds" in touched) input.rate = rateOf(typed);
      await findOrFail(session, name);
      return ["Saved ", said(name), `: ${await put(session, input)}.`];
    },
  });
}

// A pause replaces the limit with 0, so the tab keeps the old one to offer when the throttle is resumed.
const limitBeforePause = (name) => `limit before the pause of ${name}`;

const pause = (session, { name }) =>
  action("Pause", session, name, {
    dialog: {
      title: `Pause ${name}?`,
      text: "No task that names it begins a run, whatever its key. Open runs go on. This sets its runs at once to 0.",
    },
    async perform() {
      const { maxRunning } = await findOrFail(session, name);
      if (maxRunning === 0) return [said(name), " is paused already."];
      session.drafts.set(limitBeforePause(name), String(maxRunning ?? NO_LIMIT));
      await put(session, { name, maxRunning: 0 });
      const before = maxRunning === null ? "had no limit on runs at once" : `allowed ${number(maxRunning)} at once`;
      return ["Paused ", said(name), `. It ${before}.`];
    },
  });

const resume = (session, { name }) =>
  action("Resume", session, name, {
    dialog: {
      title: `Resume ${name}?`,
      fields: () => [
        {
          name: "maxRunning",
          title: "Runs at once",
          value: session.drafts.get(limitBeforePause(name)),
          hint: `A number for each key, or “${NO_LIMIT}” for no limit.`,
        },
      ],
    },
    async perform(typed) {
      const text = typed.maxRunning.trim().toLowerCase();
      if (!text) throw new Error(`Say how many may run at once, or type “${NO_LIMIT}”.`);
      const maxRunning = text === NO_LIMIT ? null : wholeNumber(text, TITLES.maxRunning, 1);
      await findOrFail(session, name);
      const limits = await put(session, { name, maxRunning });
      session.drafts.delete(limitBeforePause(name));
      return ["Resumed ", said(name), `: ${limits}.`];
    },
  });

export const pauseOrResume = (session, throttle) => (throttle.maxRunning === 0 ? resume : pause)(session, throttle);

export const remove = (session, { name }) =>
  action("Delete", session, name, {
    dialog: { title: `Delete ${name}?`, text: "A throttle can be deleted only while no open task or schedule names it." },
    async perform() {
      await session.api.mutate("deleteThrottle", { name }, { type: "NameInput" });
      return ["Deleted ", said(name), "."];
    },
  });
