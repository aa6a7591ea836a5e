import { h } from "../dom.js";
import { count, label, labelText, nameOf, number } from "../format.js";
import {
  ago,
  badge,
  brief,
  briefCode,
  card,
  chips,
  command,
  empty,
  heading,
  inline,
  loaded,
  meter,
  muted,
  verdict,
} from "../parts/basics.js";
import { choice, labelled, searchBox, termBox, terms } from "../parts/controls.js";
import { link, workerLink } from "../parts/links.js";
import { PAGE, PAGE_INFO, Pager, counting, table } from "../parts/tables.js";
import { labelMatches, orNull } from "../typed.js";
import { KINDS, REASONS, whyNotReady } from "../words.js";
import { Selection } from "./worker-selection.js";

const FILTERS = ["search", "eligibility", "kind", "label", "capability", "owner", "id"];
const BY_ELIGIBILITY = new Map([
  ["", {}],
  ["CAN_BID", { canBid: true }],
  ["CANNOT_BID", { canBid: false }],
  ["ARCHIVED", { archived: true }],
]);
const ELIGIBILITIES = {
  "": "Any eligibility",
  ...labelled(["CAN_BID", "CANNOT_BID", ...REASONS, "ARCHIVED"]),
};
// A minus reverses the order.
const ORDERS = {
  "": "By id",
  "-ID": "By id, reversed",
  DISPLAY_NAME: "By name",
  "-DISPLAY_NAME": "By name, reversed",
  "-LAST_SEEN_AT": "Last seen first",
  LAST_SEEN_AT: "Longest unseen first",
  "-CREATED_AT": "Newest first",
  CREATED_AT: "Oldest first",
};

const WORKER_ROW = `
  id displayName kind statusNote lastSeenAt archivedAt drainDeadline subject { kind } capabilities { ref }
  labels { key value } eligibility { reason detail } concurrency { current maxConcurrent }`;
const WORKERS = `subscription ($filter: WorkerFilter, $order: WorkerOrder!, $descending: Boolean!, $after: String) {
  live { workers(filter: $filter, orderBy: $order, descending: $descending, first: ${PAGE}, after: $after) {
    nodes { ${WORKER_ROW} } ${PAGE_INFO}
  } }
}`;
const ARCHIVED = `subscription ($filter: WorkerFilter) { live {
  workers(filter: $filter, first: 5) { nodes { ${WORKER_ROW} } ${PAGE_INFO} }
} }`;
const COUNTS =
  "subscription ($filter: WorkerFilter) { live { workerStats(filter: $filter) { total canBid } } }";

export function load({ current, maxConcurrent }) {
  if (maxConcurrent === null) return h("span.load", number(current), muted("no ceiling"));
  return h("span.load", `${number(current)} of ${number(maxConcurrent)}`, meter(current, maxConcurrent));
}

export const lastSeen = ({ lastSeenAt, subject }) =>
  ago(lastSeenAt) ?? muted(subject.kind === "RECIPIENT" ? "Does not report" : "Never");

export const noWorkers = () =>
  empty("No workers yet", command("work --register --worker builder -- cat", "WRITE"));

const why = ({ eligibility, statusNote }) =>
  ["PAUSED", "DISABLED"].includes(eligibility.reason) ? statusNote : whyNotReady(eligibility.detail);

function columns(address) {
  const narrowing = (name) => (term) =>
    link(address.with({ [name]: address.plus(name, term), after: null }), briefCode(term));
  return {
    Worker: (worker) => [
      workerLink(worker),
      h("div.small.muted", label(worker.kind), nameOf(worker) !== worker.id && [" · ", brief(worker.id, 40)]),
    ],
    Eligibility: (worker) =>
      inline(
        worker.archivedAt ? badge("ARCHIVED") : verdict(worker.eligibility),
        worker.drainDeadline && muted("Draining."),
        muted(brief(why(worker))),
      ),
    Load: (worker) => load(worker.concurrency),
    Capabilities: ({ capabilities }) =>
      chips(capabilities.map(({ ref }) => ref).map(narrowing("capability")), 3),
    Labels: ({ labels }) => chips(labels.map(labelText).map(narrowing("label")), 3),
    "Last seen": lastSeen,
  };
}

function toFilter(address) {
  const eligibility = address.get("eligibility");
  return {
    search: address.get("search").trim() || null,
    kinds: orNull(address.all("kind")),
    capabilities: orNull(address.all("capability")),
    labels: orNull(labelMatches(address.all("label"))),
    owners: orNull(address.all("owner")),
    ids: orNull(address.all("id")),
    ...(BY_ELIGIBILITY.get(eligibility) ?? { reasons: [eligibility] }),
  };
}

function controls(address) {
  // A queue's link may ask for several kinds, which one choice cannot show.
  const hasManyKinds = address.all("kind").length > 1;
  return [
    h(
      "div.filters",
      searchBox(address, "Name, id or subject"),
      termBox(address, "label", "Label", "Label: key=value"),
      termBox(address, "capability", "Capability", "Capability"),
      choice(address, "eligibility", "Eligibility", ELIGIBILITIES),
      !hasManyKinds && choice(address, "kind", "Kind", { "": "Any kind", ...labelled(KINDS) }),
      choice(address, "order", "Order", ORDERS),
    ),
    terms(address, {
      label: "Label",
      capability: "Capability",
      owner: "Owner",
      id: "Id",
      ...(hasManyKinds && { kind: "Kind" }),
    }),
  ];
}

/** The list leaves archived workers out, so a search would not find one by its id or name. */
function archivedMatches(session, address, filter) {
  if (!(filter.search || filter.ids) || address.has("eligibility")) return null;
  const live = session.live(ARCHIVED, { filter: { ...filter, archived: true } });
  const found = live.data?.workers;
  if (!found?.nodes.length) return null;
  const all = link(address.with({ eligibility: "ARCHIVED", after: null }), "Show all that match");
  const show = () => [table(found.nodes, columns(address)), found.pageInfo.hasNextPage && h("p", all)];
  return card("Archived workers that match", loaded(live, show));
}

export function workersView(session, address) {
  const pager = new Pager(address);
  const filter = toFilter(address);
  const order = address.get("order");
  const page = session.live(WORKERS, {
    filter,
    order: order.replace("-", "") || "ID",
    descending: order.startsWith("-"),
    after: pager.after,
  });
  const counts = session.live(COUNTS, { filter });
  const stats = counts.isStale ? null : counts.data?.workerStats;
  const selection = Selection.of(session, filter);
  const archived = archivedMatches(session, address, filter);

  const noMatch = archived
    ? empty("Only archived workers match")
    : empty("No worker matches", "Try fewer filters.");
  const none = address.has(...FILTERS) ? noMatch : noWorkers();
  const rows = (workers) => table(workers, columns(address), (worker) => selection.tickBox(workers, worker));
  const list = ({ workers }) => pager.connection({ ...workers, totalCount: stats?.total }, rows, none);
  return [
    heading(
      "Workers",
      stats ? `${count(stats.total, "worker")}, of which ${number(stats.canBid)} can bid` : counting(page),
    ),
    controls(address),
    card(null, loaded(page, list)),
    archived,
    selection.bar(stats?.total),
  ];
}
