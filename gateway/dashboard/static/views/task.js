import { h } from "../dom.js";
import { count, duration, label, labelText, number, titleOf } from "../format.js";
import {
  badge,
  card,
  chips,
  code,
  content,
  empty,
  facts,
  heading,
  inline,
  loaded,
  machineName,
  muted,
  said,
  when,
} from "../parts/basics.js";
import { changeFields, changeList } from "../parts/changes.js";
import { actionBar } from "../parts/controls.js";
import { delegationLink, link, poolLink, scheduleLink, taskLink, workerLink } from "../parts/links.js";
import { PAGE_AND_ONE, Pager, table } from "../parts/tables.js";
import { LIMITS, THROTTLE_USE, throttleChips } from "../parts/throttles.js";
import {
  SELECTOR,
  UNDER_WAY,
  WAIT,
  hiddenContent,
  matchingWorkers,
  selectorChips,
  spent,
  standing,
  whatItAwaits,
  whoHasIt,
  whyItWaits,
} from "../parts/work.js";
import { whyEnded } from "../words.js";
import { childrenOf } from "./children.js";
import { cancel, message, retry } from "./task-actions.js";
import { RETRIABLE_STATES } from "./task-bulk.js";
import { edit } from "./task-edit-form.js";
import { messagesOf } from "./task-messages.js";
import { progressOf } from "./task-progress.js";
import { stepsOf } from "./task-steps.js";

const AMOUNTS = "{ tokens toolCalls costMicros }";
const TASK = `subscription ($id: ID!, $runsAfter: ID, $after: Cursor) { live { task(id: $id) {
  id title state priority failures maxAttempts endReason submitter contentVisible body result progress
  createdAt notBefore deadline startedAt endedAt labels { key value } pool { name } ${SELECTOR} ${WAIT}
  timeoutSeconds usage ${AMOUNTS} parent { id task { id title } }
  fairnessKey throttles ${THROTTLE_USE} workspace choices schedule { name }
  delegation {
    id worker { id displayName } run { startedAt abortRequested }
    budget ${AMOUNTS} committed ${AMOUNTS}
  }
  runs(first: ${PAGE_AND_ONE}, after: $runsAfter) {
    id outcome disposition endReason startedAt endedAt result isNewWorkspace
    claim { worker { id displayName } lease { machine { id host } } }
  }
  history(first: ${PAGE_AND_ONE}, after: $after) { ${changeFields()} }
  delegation { ${UNDER_WAY} }
} } }`;

const THROTTLES = `subscription { live { throttles { name ${LIMITS} } } }`;

const limitsOf = (session, use) => use && session.live(THROTTLES).data?.throttles.find(({ name }) => name === use.name);

function whereItStands(session, task) {
  const { state, delegation, failures, maxAttempts } = task;
  const tries =
    failures > 0 && h("p", `It has had ${count(failures, "failure")}, of ${maxAttempts} allowed.`);
  if (task.endedAt) {
    const why = h("p", task.endReason && whyEnded(task.endReason), muted(" ", when(task.endedAt)));
    return standing(state, "How it ended", why, tries, task.result !== null && content(task.result));
  }
  if (task.waitingOn) {
    const limits = limitsOf(session, task.waitingOn.throttle);
    const why = h("p", whyItWaits(task, matchingWorkers(task.selector), limits));
    return standing(
      state,
      "Why it waits",
      why,
      inline(muted("It asks for"), selectorChips(task.selector)),
      tries,
    );
  }
  if (state === "SUSPENDED") return standing(state, "Why it waits", h("p", whatItAwaits(delegation)));
  const running = delegation?.run && whoHasIt(delegation);
  return standing(state, "Where it stands", h("p", running ?? label(state)), tries);
}

const matching = (selector) => h("div", link(matchingWorkers(selector), "Matching workers"));

const details = (task) =>
  facts({
    "Open to": [selectorChips(task.selector), matching(task.selector)],
    Priority: String(task.priority),
    Labels: chips(task.labels.map(labelText).map(code)),
    Choices: task.choices && chips(task.choices.map((choice) => code(said(choice)))),
    "Fairness key": said(task.fairnessKey),
    Throttles: throttleChips(task.throttles),
    Pool: task.pool && poolLink(task.pool),
    Workspace: said(task.workspace),
    Schedule: task.schedule && scheduleLink(task.schedule.name),
    Submitted: [when(task.createdAt), muted(" by ", said(task.submitter))],
    "Not before": when(task.notBefore),
    "First taken": when(task.startedAt),
    Deadline: when(task.deadline),
    "Time for a run": task.timeoutSeconds ? duration(task.timeoutSeconds) : muted("No limit"),
    Delegation: task.delegation && delegationLink(task.delegation),
  });

function usageOf({ usage, delegation }) {
  if (!delegation) return null;
  const { committed, budget } = delegation;
  const amount = (name) =>
    committed[name] === usage[name]
      ? spent(usage[name], budget[name])
      : [
          number(usage[name]),
          h("div.small", spent(committed[name], budget[name]), muted(", with what its children hold")),
        ];
  return card(
    "Usage",
    facts({
      Tokens: amount("tokens"),
      "Tool calls": amount("toolCalls"),
      "Cost, in micros": amount("costMicros"),
    }),
  );
}

function idAndParent({ id, parent }) {
  if (!parent) return id;
  return [id, " · Part of ", parent.task ? taskLink(parent.task) : ["delegation ", delegationLink(parent)]];
}

/** `current` gives the task as it is at that moment. */
function actionsFor(session, current) {
  const task = current();
  if (!task.endedAt) return [edit(session, current), message(session, task), cancel(session, task)];
  return RETRIABLE_STATES.includes(task.state) ? [retry(session, task)] : [];
}

const RUN_COLUMNS = {
  Worker: ({ claim }) => workerLink(claim.worker),
  Machine: ({ claim, isNewWorkspace }) => [
    claim.lease?.machine ? machineName(claim.lease.machine) : muted("None"),
    isNewWorkspace !== null && h("div.small.muted", isNewWorkspace ? "New workspace" : "Same workspace"),
  ],
  Began: ({ startedAt }) => when(startedAt),
  Took: ({ startedAt, endedAt }) => duration((new Date(endedAt ?? Date.now()) - new Date(startedAt)) / 1000),
  Outcome: ({ outcome, disposition, endReason, result }) => [
    inline(
      badge(outcome === "COMPLETED" && disposition === "WAITING" ? "SUSPENDED" : (outcome ?? "RUNNING")),
      outcome === "ABORTED" && endReason && muted(label(endReason)),
    ),
    outcome === "FAILED" && result !== null && content(result),
  ],
};

export function taskView(session, address) {
  const [runs, history] = [new Pager(address, "runs"), new Pager(address)];
  const live = session.live(TASK, { id: address.id, runsAfter: runs.after, after: history.after });
  const page = ({ task }) => {
    if (!task) return card(null, empty("No such task", "It may have ended long ago, and been pruned."));
    const actions = actionsFor(session, () => live.data?.task ?? task);
    const showRuns = (rows) => table(rows, RUN_COLUMNS);
    const showHistory = (changes) => changeList(changes, { withSubject: false });
    return [
      heading(inline(said(titleOf(task)), badge(task.state)), idAndParent(task), actionBar(session, actions)),
      whereItStands(session, task),
      h(
        "div.columns",
        h(
          "div.stack",
          card("Body", task.contentVisible ? content(task.body) : hiddenContent("its submitter")),
          progressOf(session, address, task),
          task.delegation && childrenOf(session, address, task.delegation),
          messagesOf(session, address, task),
          card(
            "Runs",
            runs.list(task.runs, (last) => last.id, showRuns, empty("No worker has taken it")),
          ),
          stepsOf(session, address, task),
          card(
            "History",
            history.list(task.history, (last) => last.cursor, showHistory, empty("It has been pruned")),
          ),
        ),
        h("div.stack", card("Details", details(task)), usageOf(task)),
      ),
    ];
  };
  return loaded(live, page);
}
