// Triggering, pausing, resuming and deleting a schedule.

import { said } from "../parts/basics.js";
import { taskLink } from "../parts/links.js";

export const owns = (session, { owner }) => owner === session.viewer.principal && session.may("DISPATCH");

function action(verb, session, schedule, rest) {
  const isAllowed = owns(session, schedule) || session.may("MODERATE");
  const whyNot = isAllowed ? null : `This needs MODERATE, or to be ${schedule.owner} with DISPATCH.`;
  return { verb, subject: schedule.name, whyNot, ...rest };
}

export const trigger = (session, schedule) =>
  action("Trigger", session, schedule, {
    dialog: {
      title: `Trigger ${schedule.name}?`,
      text: ["This submits its task now, as ", said(schedule.owner), ". Its next time stays as it is."],
    },
    async perform(_typed, { key }) {
      const input = { key, name: schedule.name };
      const { task } = await session.api
        .mutate("triggerSchedule", input, { fields: "task { id title }" })
        .catch((error) => {
          error.message = error.message.replace("set `overlap` to ALLOW", "edit the schedule to allow another");
          throw error;
        });
      return ["Submitted ", taskLink(task), "."];
    },
  });

export function pauseOrResume(session, schedule) {
  const { name, paused } = schedule;
  return action(paused ? "Resume" : "Pause", session, schedule, {
    async perform() {
      await session.api.mutate("putSchedule", { name, paused: !paused });
      return paused
        ? ["Resumed ", said(name), "."]
        : ["Paused ", said(name), ". The times that pass meanwhile are not made up."];
    },
  });
}

export const remove = (session, schedule) =>
  action("Delete", session, schedule, {
    dialog: { title: `Delete ${schedule.name}?`, text: "This cannot be undone. Its open tasks go on." },
    async perform() {
      await session.api.mutate("deleteSchedule", { name: schedule.name }, { type: "NameInput" });
      return ["Deleted ", said(schedule.name), "."];
    },
  });
