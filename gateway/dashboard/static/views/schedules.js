// The list of schedules, and one schedule's page.

import { h } from "../dom.js";
import { count, duration, labelText, secondsSince } from "../format.js";
import {
  badge,
  brief,
  card,
  chips,
  code,
  content,
  empty,
  facts,
  heading,
  inline,
  loaded,
  muted,
  said,
  when,
} from "../parts/basics.js";
import { changeFields, changeList } from "../parts/changes.js";
import { actionBar, actionButton } from "../parts/controls.js";
import { poolLink, scheduleLink, taskLink } from "../parts/links.js";
import { PAGE, PAGE_AND_ONE, PAGE_INFO, Pager, counting, table } from "../parts/tables.js";
import { throttleChips } from "../parts/throttles.js";
import { selectorChips, standing } from "../parts/work.js";
import { pauseOrResume, remove, trigger } from "./schedule-actions.js";
import { TEMPLATE, create, edit } from "./schedule-form.js";

const FIELDS = "id name owner cron timeZone overlap paused pauseReason nextAt lastSkip lastTask { id title state }";
const SCHEDULES = `subscription ($after: String) { live {
  schedules(first: ${PAGE}, after: $after) { totalCount nodes { ${FIELDS} } ${PAGE_INFO} }
} }`;
const SCHEDULE = `subscription ($name: String!, $after: Cursor) { live { schedule(name: $name) {
  ${FIELDS} nextTimes body ${TEMPLATE} history(first: ${PAGE_AND_ONE}, after: $after) { ${changeFields()} }
} } }`;

const stateOf = ({ paused }) => badge(paused ? "PAUSED" : "ACTIVE");
const timesOf = ({ cron, timeZone }) => [h("div", code(cron)), h("div.small.muted", timeZone)];
const lastTaskOf = ({ lastTask }) => lastTask && inline(taskLink(lastTask), badge(lastTask.state));
const skipOf = ({ lastSkip }) => lastSkip && ["Its last time made no task. ", said(lastSkip)];
const fromNow = (instant) => `in ${duration(-secondsSince(instant))}`;

const columns = (session) => ({
  Schedule: (each) => [scheduleLink(each.name), h("div.small.muted", "by ", brief(each.owner))],
  Times: timesOf,
  Next: ({ nextAt, pauseReason }) =>
    nextAt
      ? [when(nextAt), h("div.small.muted", fromNow(nextAt))]
      : [badge("PAUSED"), pauseReason && h("div.small.warning", pauseReason)],
  "Last task": (each) => [lastTaskOf(each) ?? muted("None"), each.lastSkip && h("div.small.warning", skipOf(each))],
  Actions: (each) =>
    h(
      "div.actions",
      [trigger, pauseOrResume].map((action) => actionButton(session, action(session, each))),
    ),
});

export function schedulesView(session, address) {
  const pager = new Pager(address);
  const live = session.live(SCHEDULES, { after: pager.after });
  const none = empty("No schedules", "A schedule submits a task at each time of a cron expression.");
  const list = ({ schedules }) => pager.connection(schedules, (rows) => table(rows, columns(session)), none);
  const summary = live.data
    ? `${count(live.data.schedules.totalCount, "schedule")}. Next times are on your own clock.`
    : counting(live);
  return [heading("Schedules", summary, actionBar(session, [create(session)])), card(null, loaded(live, list))];
}

function whereItStands(schedule) {
  const { nextAt, pauseReason, lastSkip } = schedule;
  const next = nextAt
    ? ["Its next time is ", when(nextAt), ` on your clock, ${fromNow(nextAt)}.`]
    : ["It is paused, so its times pass unused. ", pauseReason];
  return standing(
    nextAt ? "ACTIVE" : "PAUSED",
    "Where it stands",
    h("p", next),
    lastSkip && h("p.warning", skipOf(schedule)),
    schedule.lastTask && inline(muted("Its last task"), lastTaskOf(schedule)),
  );
}

const inZone = (instant, timeZone) =>
  new Date(instant).toLocaleString([], { timeZone, dateStyle: "full", timeStyle: "short", hourCycle: "h23" });

function nextTimes({ nextTimes: times, timeZone, paused }) {
  let lines;
  try {
    lines = times.map((each) => h("li", h("time", { datetime: each }, inZone(each, timeZone))));
  } catch {
    // The browser's list of zones may be older than the gateway's.
    return [h("p.muted", "On your own clock."), h("ol.entries", times.map((each) => h("li", when(each))))];
  }
  return [h("p.muted", `In ${timeZone}${paused ? ", if it is resumed" : ""}.`), h("ol.entries", lines)];
}

const details = ({ template, overlap }) =>
  facts({
    Title: said(template.title),
    "Open to": selectorChips(template.selector),
    Priority: String(template.priority ?? 0),
    Attempts: String(template.retry.maxAttempts),
    Labels: chips(template.labels.map(labelText).map(code)),
    Choices: template.choices && chips(template.choices.map((choice) => code(said(choice)))),
    "Fairness key": said(template.fairnessKey),
    Throttles: throttleChips(template.throttles),
    Pool: template.pool && poolLink({ name: template.pool }),
    Workspace: said(template.workspace),
    "If the last is open": overlap === "SKIP" ? "Skip that time" : "Submit another",
  });

export function scheduleView(session, address) {
  const history = new Pager(address);
  const live = session.live(SCHEDULE, { name: address.id, after: history.after });
  const page = ({ schedule }) => {
    if (!schedule) return card(null, empty("No such schedule", "It may have been deleted."));
    const { name, cron, timeZone, owner, body } = schedule;
    const actions = [
      edit(session, () => live.data?.schedule ?? schedule),
      ...[trigger, pauseOrResume, remove].map((action) => action(session, schedule)),
    ];
    const showHistory = (changes) => changeList(changes, { withSubject: false });
    const hidden = h("p.muted", "Its body is hidden from this token. To see it, be its owner or have MODERATE.");
    return [
      heading(
        inline(said(name), stateOf(schedule)),
        [code(cron), ` in ${timeZone} · Submits as `, said(owner)],
        actionBar(session, actions),
      ),
      whereItStands(schedule),
      h(
        "div.columns",
        h(
          "div.stack",
          card("Body", body === null ? hidden : content(body)),
          card(
            "History",
            history.list(schedule.history, (last) => last.cursor, showHistory, empty("It has been pruned")),
          ),
        ),
        h("div.stack", card("Next times", nextTimes(schedule)), card("Its tasks", details(schedule))),
      ),
    ];
  };
  return loaded(live, page);
}
