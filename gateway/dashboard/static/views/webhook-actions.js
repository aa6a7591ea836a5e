// Pausing, resuming and deleting a webhook.

import { said } from "../parts/basics.js";

const whyNotStop = (session) => (session.may("DISPATCH", "MODERATE") ? null : "This needs the scope DISPATCH.");

const whyNotResume = (session, { owner }) =>
  owner === session.viewer.principal ? whyNotStop(session) : `Only its owner, ${owner}, may do this.`;

const pause = (session, { name }) => ({
  verb: "Pause",
  subject: name,
  whyNot: whyNotStop(session),
  async perform() {
    await session.api.mutate("putWebhook", { name, paused: true });
    return ["Paused ", said(name), ". Its changes wait for as long as the log keeps them."];
  },
});

const resume = (session, webhook) => ({
  verb: "Resume",
  subject: webhook.name,
  whyNot: whyNotResume(session, webhook),
  async perform() {
    try {
      await session.api.mutate("putWebhook", { name: webhook.name, paused: false });
    } catch (error) {
      if (!error.message.startsWith("`after`")) throw error;
      throw new Error("The log no longer keeps all that it missed. Press “Skip ahead” to go on from now.");
    }
    return ["Resumed ", said(webhook.name), ". It first delivers what it missed."];
  },
});

export const pauseOrResume = (session, webhook) => (webhook.paused ? resume : pause)(session, webhook);

export const skipAhead = (session, webhook) => ({
  verb: "Skip ahead",
  subject: webhook.name,
  whyNot: whyNotResume(session, webhook),
  dialog: {
    title: `Skip ${webhook.name} ahead?`,
    text: "It goes on from now. The changes that it has not delivered are not sent.",
  },
  async perform() {
    const { cursor } = await session.api.query("{ cursor }");
    await session.api.mutate("putWebhook", { name: webhook.name, paused: false, after: cursor });
    return [said(webhook.name), " goes on from now."];
  },
});

export const remove = (session, { name }) => ({
  verb: "Delete",
  subject: name,
  whyNot: whyNotStop(session),
  dialog: { title: `Delete ${name}?`, text: "This cannot be undone. What it has not delivered is not sent." },
  async perform() {
    await session.api.mutate("deleteWebhook", { name }, { type: "NameInput" });
    return ["Deleted ", said(name), "."];
  },
});
