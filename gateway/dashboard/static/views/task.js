import { h } from "../dom.js";
import { count, duration, label, labelText, titleOf } from "../format.js";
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
import { delegationLink, link, poolLink, taskLink, workerLink } from "../parts/links.js";
import { PAGE_AND_ONE, Pager, table } from "../parts/tables.js";
import {
  SELECTOR,
  UNDER_WAY,
  WAIT,
  hiddenContent,
  matchingWorkers,
  selectorChips,
  standing,
  whatItAwaits,
  whoHasIt,
  whyItWaits,
} from "../parts/work.js";
import { whyEnded } from "../words.js";
import { childrenOf } from "./children.js";
import { cancel, reprioritise } from "./task-actions.js";

const TASK = `subscription ($id: ID!, $runsAfter: ID, $after: Cursor) { live { task(id: $id) {
  id title state priority failures maxAttempts endReason submitter contentVisible body result progress
  createdAt notBefore deadline startedAt endedAt labels { key value } pool { name } ${SELECTOR} ${WAIT}
  parent { id task { id title } }
  delegation { id worker { id displayName } run { startedAt abortRequested } }
  runs(first: ${PAGE_AND_ONE}, after: $runsAfter) {
    id outcome endReason startedAt endedAt result
    claim { worker { id displayName } lease { machine { id host } } }
  }
  history(first: ${PAGE_AND_ONE}, after: $after) { ${changeFields()} }
  delegation { ${UNDER_WAY} }
} } }`;

function whereItStands(task) {
  const { state, delegation, failures, maxAttempts } = task;
  const tries =
    failures > 0 && h("p", `It has had ${count(failures, "failure")}, of ${maxAttempts} allowed.`);
  if (task.endedAt) {
    const why = h("p", task.endReason && whyEnded(task.endReason), muted(" ", when(task.endedAt)));
    return standing(state, "How it ended", why, tries, task.result !== null && content(task.result));
  }
  if (task.waitingOn) {
    const why = h("p", whyItWaits(task, matchingWorkers(task.selector)));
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

const details = (task) =>
  facts({
    "Open to": [selectorChips(task.selector), link(matchingWorkers(task.selector), "Matching workers")],
    Priority: String(task.priority),
    Labels: chips(task.labels.map(labelText).map(code)),
    Pool: task.pool && poolLink(task.pool),
    Submitted: [when(task.createdAt), muted(" by ", said(task.submitter))],
    "Not before": when(task.notBefore),
    "First taken": when(task.startedAt),
    Deadline: when(task.deadline),
    Parent: task.parent && (task.parent.task ? taskLink(task.parent.task) : delegationLink(task.parent)),
    Delegation: task.delegation && delegationLink(task.delegation),
  });

const RUN_COLUMNS = {
  Worker: ({ claim }) => workerLink(claim.worker),
  Machine: ({ claim }) => (claim.lease?.machine ? machineName(claim.lease.machine) : muted("None")),
  Began: ({ startedAt }) => when(startedAt),
  Took: ({ startedAt, endedAt }) => duration((new Date(endedAt ?? Date.now()) - new Date(startedAt)) / 1000),
  Outcome: ({ outcome, endReason, result }) => [
    inline(badge(outcome ?? "RUNNING"), outcome === "ABORTED" && endReason && muted(label(endReason))),
    outcome === "FAILED" && result !== null && content(result),
  ],
};

export function taskView(session, address) {
  const [runs, history] = [new Pager(address, "runs"), new Pager(address)];
  const live = session.live(TASK, { id: address.id, runsAfter: runs.after, after: history.after });
  const page = ({ task }) => {
    if (!task) return card(null, empty("No such task", "It may have ended long ago, and been pruned."));
    const current = () => live.data?.task ?? task;
    const actions = task.endedAt ? [] : [reprioritise(session, current), cancel(session, current)];
    const showRuns = (rows) => table(rows, RUN_COLUMNS);
    const showHistory = (changes) => changeList(changes, { withSubject: false });
    return [
      heading(inline(said(titleOf(task)), badge(task.state)), task.id, actionBar(session, actions)),
      whereItStands(task),
      h(
        "div.columns",
        h(
          "div.stack",
          card("Body", task.contentVisible ? content(task.body) : hiddenContent("its submitter")),
          task.progress !== null && card("Progress", content(task.progress)),
          card(
            "Runs",
            runs.list(task.runs, (last) => last.id, showRuns, empty("No worker has taken it")),
          ),
          task.delegation && childrenOf(session, address, task.delegation),
          card(
            "History",
            history.list(task.history, (last) => last.cursor, showHistory, empty("It has been pruned")),
          ),
        ),
        card("Details", details(task)),
      ),
    ];
  };
  return loaded(live, page);
}
