import { hrefOf } from "../address.js";
import { h } from "../dom.js";
import { label, number, shortId } from "../format.js";
import {
  badge,
  card,
  chips,
  code,
  empty,
  facts,
  heading,
  inline,
  loaded,
  muted,
  said,
  when,
} from "../parts/basics.js";
import { timeline } from "../parts/changes.js";
import { actionBar, choice } from "../parts/controls.js";
import { poolLink, taskLink } from "../parts/links.js";
import { PAGE_AND_ONE, Pager } from "../parts/tables.js";
import { workChangeFields } from "../parts/work-changes.js";
import {
  SELECTOR,
  UNDER_WAY,
  WAIT,
  hiddenContent,
  matchingWorkers,
  spent,
  standing,
  whatItAwaits,
  whoHasIt,
  whyItWaits,
  whyNotSteered,
  workLink,
  workerOf,
} from "../parts/work.js";
import { whyEnded } from "../words.js";
import { childrenOf } from "./children.js";

const STOPPABLE = ["STARTING", "ACTIVE", "IDLE"];
const AMOUNTS = "{ tokens toolCalls costMicros }";
const HISTORY = `history(first: ${PAGE_AND_ONE}, after: $after, descending: $descending) {
  cursor at actor ${workChangeFields({ withContent: true })}
}`;
const DELEGATION = `subscription ($id: ID!, $descending: Boolean!, $after: Cursor) { live { delegation(id: $id) {
  id lifecycle starter createdAt endReason contentVisible ${WAIT} ${UNDER_WAY}
  parent { id task { id title } } pool { name } grant { tools }
  usage ${AMOUNTS} committed ${AMOUNTS} budget ${AMOUNTS}
  ${HISTORY} task { title ${SELECTOR} ${HISTORY} }
} } }`;

function whereItStands(delegation) {
  const { state, waitingOn, endReason, worker, task, run } = delegation;
  const say = (title, words) => standing(state, title, h("p", words));
  if (endReason) return say("How it ended", whyEnded(endReason));
  if (waitingOn) {
    // A task goes to any worker that matches, not only to the last.
    const workers = task ? matchingWorkers(task.selector) : hrefOf("workers", worker.id);
    return say("Why it waits", whyItWaits(delegation, workers));
  }
  if (state === "IDLE") return say("Why it waits", whatItAwaits(delegation));
  return (
    run && !run.endedAt && say(run.abortRequested ? "Why it waits" : "Where it stands", whoHasIt(delegation))
  );
}

/** What counts against its budget includes what its children hold. */
const amount = ({ usage, committed, budget }, name) => [
  spent(committed[name], budget[name]),
  committed[name] !== usage[name] &&
    h("div.small.muted", `${number(usage[name])} its own, and the rest its children's`),
];

const details = (delegation) =>
  facts({
    Worker: workerOf(delegation),
    Task: delegation.task && taskLink(delegation.task),
    Parent: delegation.parent && workLink(delegation.parent),
    Pool: delegation.pool && poolLink(delegation.pool),
    Lifecycle: label(delegation.lifecycle),
    Tokens: amount(delegation, "tokens"),
    "Tool calls": amount(delegation, "toolCalls"),
    "Cost, in micros": amount(delegation, "costMicros"),
    Tools: chips(delegation.grant.tools.map(code)),
    Started: [when(delegation.createdAt), muted(" by ", said(delegation.starter))],
    ...(!delegation.endReason && {
      [delegation.task ? "Deadline" : "Stops if idle at"]: when(delegation.expiresAt),
    }),
  });

/** A stop changes nothing in a delegation that has ended, and the gateway does not refuse it. */
function outcomeOfStop({ state, endReason }) {
  if (state === "STOPPING") return "It has been told to stop, and waits for its run to end.";
  if (state === "STOPPED" && endReason === "CANCELLED") return "It has stopped.";
  if (state === "COMPLETED") return "It had already completed, so nothing was stopped.";
  return `It had already ended, so nothing was stopped. ${endReason ? whyEnded(endReason) : ""}`;
}

function stop(session, delegation) {
  const { id, task, starter } = delegation;
  return {
    verb: "Stop",
    whyNot: whyNotSteered(session, delegation, starter),
    dialog: {
      title: `Stop the delegation ${shortId(id)}?`,
      text: [
        "This cannot be undone. It takes no more messages, and its run is asked to abort. ",
        task && "Its task is cancelled. ",
        "Its open children end too, unless they are detached.",
      ],
    },
    async perform(_typed, { key }) {
      const fields = "delegation { state endReason }";
      const answer = await session.api.mutate("stopDelegation", { id, key, waitMs: 0 }, { fields });
      return outcomeOfStop(answer.delegation);
    },
  };
}

export function delegationView(session, address) {
  const pager = new Pager(address);
  const live = session.live(DELEGATION, {
    id: address.id,
    descending: address.has("order"),
    after: pager.after,
  });
  const page = ({ delegation }) => {
    if (!delegation)
      return card(null, empty("No such delegation", "It may have ended long ago, and been pruned."));
    const { id, state, task } = delegation;
    // What happens to a task's delegation is logged as changes of the task.
    const { history } = task ?? delegation;
    return [
      heading(
        inline(`Delegation ${shortId(id)}`, badge(state)),
        id,
        actionBar(session, [STOPPABLE.includes(state) && stop(session, delegation)]),
      ),
      whereItStands(delegation),
      h(
        "div.columns",
        card(
          "Timeline",
          h("div.filters", choice(address, "order", "Order", { "": "Oldest first", NEWEST: "Newest first" })),
          !delegation.contentVisible && hiddenContent("its starter"),
          pager.list(history, (last) => last.cursor, timeline, empty("It has been pruned")),
        ),
        h("div.stack", card("Details", details(delegation)), childrenOf(session, address, delegation)),
      ),
    ];
  };
  return loaded(live, page);
}
