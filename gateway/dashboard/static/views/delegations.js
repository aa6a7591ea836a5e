import { h } from "../dom.js";
import { count, label } from "../format.js";
import { ago, badge, card, empty, heading, inline, loaded, muted } from "../parts/basics.js";
import { choice, labelled, searchBox, terms } from "../parts/controls.js";
import { delegationLink, taskLink } from "../parts/links.js";
import { PAGE, PAGE_INFO, Pager, counting, table } from "../parts/tables.js";
import { spent, statesFor, workerOf } from "../parts/work.js";
import { searchText } from "../typed.js";
import { briefWait } from "../words.js";

const OPEN_STATES = ["STARTING", "ACTIVE", "IDLE", "STOPPING"];
const STATES = {
  "": "Any state",
  OPEN: "Open",
  ...labelled([...OPEN_STATES, "COMPLETED", "FAILED", "CANCELLED", "STOPPED"]),
};

export const DELEGATION_ROW = `
  id state depth createdAt endReason waitingOn { reason } worker { id displayName } task { id title }
  committed { tokens } budget { tokens }`;
const DELEGATIONS = `subscription ($filter: DelegationFilter, $descending: Boolean!, $after: String) { live {
  delegations(filter: $filter, descending: $descending, first: ${PAGE}, after: $after) {
    totalCount nodes { ${DELEGATION_ROW} } ${PAGE_INFO}
  }
} }`;

function remark({ state, waitingOn, endReason }) {
  if (waitingOn) return briefWait(waitingOn.reason);
  if (state === "STOPPING") return "Its run has not ended";
  return ["FAILED", "STOPPED"].includes(state) && endReason && endReason !== "CANCELLED" && label(endReason);
}

export const DELEGATION_COLUMNS = {
  Delegation: (each) => [
    inline(delegationLink(each), each.depth > 0 && muted("child")),
    each.task && h("div.small.muted", "For the task ", taskLink(each.task)),
  ],
  Worker: workerOf,
  State: (each) => inline(badge(each.state), muted(remark(each))),
  Tokens: ({ committed, budget }) => spent(committed.tokens, budget.tokens),
  Started: ({ createdAt }) => ago(createdAt),
};

export function delegationsView(session, address) {
  const pager = new Pager(address);
  const state = address.get("state");
  const filter = {
    search: searchText(address.get("search")),
    workerId: address.get("worker") || null,
    states: statesFor(state, OPEN_STATES),
  };
  const page = session.live(DELEGATIONS, { filter, descending: !address.has("order"), after: pager.after });
  const none = address.has("search", "worker", "state")
    ? empty("No delegation matches", "Try fewer filters.")
    : empty(
        "No delegations yet",
        "A task gets one when it is taken. The API's startDelegation makes one directly.",
      );
  const list = ({ delegations }) =>
    pager.connection(delegations, (rows) => table(rows, DELEGATION_COLUMNS), none);
  return [
    heading(
      "Delegations",
      page.data ? count(page.data.delegations.totalCount, "delegation") : counting(page),
    ),
    h(
      "div.filters",
      searchBox(address, "Id, task or worker"),
      choice(address, "state", "State", STATES),
      choice(address, "order", "Order", { "": "Newest first", OLDEST: "Oldest first" }),
    ),
    terms(address, { worker: "Worker" }),
    card(null, loaded(page, list)),
  ];
}
