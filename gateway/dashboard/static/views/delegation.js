import { hrefOf } from "../address.js";
import { h } from "../dom.js";
import { label, number, shortId } from "../format.js";
import { newKey } from "../link/api.js";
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
  muted,
  said,
  toneOf,
  when,
} from "../parts/basics.js";
import { byWhom } from "../parts/changes.js";
import { actionBar, choice } from "../parts/controls.js";
import { delegationLink, poolLink, taskLink, workerLink } from "../parts/links.js";
import { PAGE_AND_ONE, Pager } from "../parts/tables.js";
import { WAIT, hiddenContent, spent, standing, whyItWaits, whyNotSteered } from "../parts/work.js";
import { whyEnded } from "../words.js";
import { childrenOf } from "./children.js";

const STOPPABLE = ["STARTING", "ACTIVE", "IDLE"];
const AMOUNTS = "{ tokens toolCalls costMicros }";
const DELEGATION = `subscription ($id: ID!, $descending: Boolean!, $after: Cursor) { live { delegation(id: $id) {
  id state lifecycle starter createdAt expiresAt endReason contentVisible ${WAIT}
  worker { id displayName } parent { id } task { id title } pool { name } grant { tools }
  usage ${AMOUNTS} committed ${AMOUNTS} budget ${AMOUNTS}
  history(first: ${PAGE_AND_ONE}, after: $after, descending: $descending) {
    cursor at actor
    ... on DelegationChanged {
      delegationAction delegationState update message { sequence kind body } run { attempt outcome result }
    }
  }
} } }`;

// Each gives a step's title, a state to show beside it, and its content.
const TELLINGS = {
  MESSAGE_QUEUED: ({ message }) => [`${label(message.kind)} ${message.sequence} queued`, null, message.body],
  MESSAGE_CANCELLED: ({ message }) => [`Message ${message.sequence} cancelled`],
  RUN_BEGUN: ({ run }) => [`Run begun, attempt ${run.attempt}`],
  RUN_UPDATED: ({ update }) => ["Run updated", null, update],
  RUN_SETTLED: ({ run }) => ["Run ended", run.outcome, run.result],
  SEALED: ({ delegationState }) => ["Sealed", delegationState],
};

function step(change) {
  // A change of another type has no action.
  const action = change.delegationAction ?? "CHANGED";
  const [title, state, value] = TELLINGS[action]?.(change) ?? [label(action)];
  return h(
    `li.${toneOf(state ?? change.delegationState)}`,
    { "data-key": change.cursor },
    inline(h("strong", title), state && badge(state), muted(when(change.at), " ", byWhom(change))),
    value != null && content(value),
  );
}

function whereItStands(delegation) {
  const { state, waitingOn, endReason, worker } = delegation;
  if (endReason) return standing(state, "How it ended", h("p", whyEnded(endReason)));
  return (
    waitingOn && standing(state, "Why it waits", h("p", whyItWaits(delegation, hrefOf("workers", worker.id))))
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
    Worker: workerLink(delegation.worker),
    Task: delegation.task && taskLink(delegation.task),
    Parent: delegation.parent && delegationLink(delegation.parent),
    Pool: delegation.pool && poolLink(delegation.pool),
    Lifecycle: label(delegation.lifecycle),
    Tokens: amount(delegation, "tokens"),
    "Tool calls": amount(delegation, "toolCalls"),
    "Cost, in micros": amount(delegation, "costMicros"),
    Tools: chips(delegation.grant.tools.map(code)),
    Started: [when(delegation.createdAt), muted(" by ", said(delegation.starter))],
    "Ends by": when(delegation.expiresAt),
  });

function stop(session, current) {
  const { id, task, starter } = current();
  const key = newKey();
  return {
    verb: "Stop",
    whyNot: whyNotSteered(session, current(), starter),
    dialog: {
      title: `Stop the delegation ${shortId(id)}?`,
      text: [
        "This cannot be undone. It takes no more messages, and its run is asked to abort. ",
        task && "Its task is cancelled. ",
        "Its open children end too, unless they are detached.",
      ],
    },
    async perform() {
      await session.api.mutate("stopDelegation", { id, key, waitMs: 0 });
      return "It has been told to stop.";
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
    const { id, state, history } = delegation;
    const current = () => live.data?.delegation ?? delegation;
    const timeline = (steps) => h("ol.timeline", steps.map(step));
    const noSteps = empty(delegation.task ? "What happens to it is on its task's page" : "It has been pruned");
    return [
      heading(
        inline(`Delegation ${shortId(id)}`, badge(state)),
        id,
        actionBar(session, [STOPPABLE.includes(state) && stop(session, current)]),
      ),
      whereItStands(delegation),
      h(
        "div.columns",
        card(
          "Timeline",
          h("div.filters", choice(address, "order", "Order", { "": "Oldest first", NEWEST: "Newest first" })),
          !delegation.contentVisible && hiddenContent("its starter"),
          pager.list(history, (last) => last.cursor, timeline, noSteps),
        ),
        h("div.stack", card("Details", details(delegation)), childrenOf(session, address, delegation)),
      ),
    ];
  };
  return loaded(live, page);
}
