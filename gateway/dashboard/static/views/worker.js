import { hrefOf } from "../address.js";
import { h } from "../dom.js";
import { duration, label, labelText, nameOf, shortId } from "../format.js";
import {
  ago,
  badge,
  card,
  chips,
  code,
  empty,
  facts,
  heading,
  inline,
  loaded,
  machineName,
  said,
  verdict,
  when,
} from "../parts/basics.js";
import { changeFields, changeList } from "../parts/changes.js";
import { actionBar } from "../parts/controls.js";
import { link, poolLink } from "../parts/links.js";
import { PAGE_AND_ONE, Pager, table } from "../parts/tables.js";
import { workLink } from "../parts/work.js";
import { whyNotReady } from "../words.js";
import { edit } from "./worker-form.js";
import { archive, disable, drain, pause, resume } from "./worker-statuses.js";
import { lastSeen, load } from "./workers.js";

export const STANDING = `
  statusNote archivedAt drainDeadline readiness { ready reason expiresAt }
  concurrency { current maxConcurrent } eligibility { reason blockers }`;
const WORKER = `subscription ($id: ID!, $claimsAfter: ID, $before: Cursor) { live { worker(id: $id) {
  id displayName kind status recordVersion owningPrincipal createdAt lastSeenAt ${STANDING}
  readinessTtlSeconds archiveAfterSeconds settlementAccountRef
  subject { kind ref } definition { definitionId version } capabilities { ref } labels { key value }
  claims(first: ${PAGE_AND_ONE}, after: $claimsAfter) {
    id holder acquiredAt expiresAt lease { pool { name } machine { id host } }
    run { delegation { id task { id title } } }
  }
  history(first: ${PAGE_AND_ONE}, before: $before) { ${changeFields()} }
} } }`;

const noted = (sentence, note) => (note ? [`${sentence}: `, said(note)] : `${sentence}.`);

const EXPLANATIONS = {
  DISABLED: ({ statusNote, archivedAt }) =>
    noted(`It has been ${archivedAt ? "archived" : "disabled"}`, statusNote),
  PAUSED: ({ statusNote }) => noted("It has been paused", statusNote),
  UNPINNED_DEFINITION: () => "An AI agent must be pinned to a published definition.",
  NOT_READY: ({ readiness }) => said(whyNotReady(readiness.reason)) ?? "It gave no reason.",
  AT_CAPACITY: ({ concurrency }) => `Its load has reached its ceiling of ${concurrency.maxConcurrent}.`,
};

export function blockers(worker) {
  const line = (reason) => h("li", badge(reason), h("span", EXPLANATIONS[reason]?.(worker)));
  const lines = worker.eligibility.blockers.map(line);
  return h(
    "ul.blockers",
    lines.length ? lines : h("li", verdict(worker.eligibility), "Nothing stands in its way."),
    worker.drainDeadline &&
      h("li", badge("DRAINING"), h("span", "Its runs must end by ", when(worker.drainDeadline), ".")),
  );
}

const details = (worker) =>
  facts({
    Status: label(worker.status),
    Load: load(worker.concurrency),
    Capabilities: chips(worker.capabilities.map(({ ref }) => code(ref))),
    Labels: chips(worker.labels.map(labelText).map(code)),
    "Last seen": lastSeen(worker),
    "Ready until": when(worker.readiness.expiresAt),
    "Archive after": worker.archiveAfterSeconds && `${duration(worker.archiveAfterSeconds)} of silence`,
    Subject: [`${label(worker.subject.kind)} `, code(worker.subject.ref)],
    Definition: worker.definition && code(`${worker.definition.definitionId} ${worker.definition.version}`),
    Owner: said(worker.owningPrincipal),
    Account: said(worker.settlementAccountRef),
    Registered: when(worker.createdAt),
    Work: [
      h("div", link(hrefOf("tasks", null, { worker: worker.id, state: "OPEN" }), "Tasks open to it")),
      h("div", link(hrefOf("delegations", null, { worker: worker.id }), "Its delegations")),
    ],
  });

function purpose({ id, run }) {
  if (!run) return h("code", { title: id }, shortId(id));
  return workLink(run.delegation);
}

const CLAIM_COLUMNS = {
  Claim: purpose,
  Holder: ({ holder }) => said(holder),
  Machine: ({ lease }) => lease?.machine && inline(poolLink(lease.pool), machineName(lease.machine)),
  Won: ({ acquiredAt }) => ago(acquiredAt),
  Expires: ({ expiresAt }) => when(expiresAt),
};

function actions(session, current) {
  const worker = current();
  const owner = worker.owningPrincipal;
  const owns = session.may("WRITE") && [null, session.viewer.principal].includes(owner);
  const asOwner = owner === null ? "WRITE" : `to be ${owner} with WRITE`;
  const target = {
    whyNot: owns || session.may("MODERATE") ? null : `Changing its status needs MODERATE, or ${asOwner}.`,
    current,
  };
  const offered = [
    worker.status === "ACTIVE" ? pause : resume,
    ...(worker.status === "DISABLED" ? [] : [drain, disable]),
    ...(worker.archivedAt ? [] : [archive]),
  ];
  return [
    ...offered.map((action) => action(session, target)),
    edit(session, current, owns ? null : `Editing needs ${asOwner}.`),
  ];
}

export function workerView(session, address) {
  const [claims, history] = [new Pager(address, "claims"), new Pager(address)];
  const live = session.live(WORKER, { id: address.id, claimsAfter: claims.after, before: history.after });
  const page = ({ worker }) => {
    if (!worker)
      return card(null, empty("No such worker", `This tenant has no worker with the id ${address.id}.`));
    const bar = actionBar(
      session,
      actions(session, () => live.data?.worker ?? worker),
    );
    const showClaims = (rows) => table(rows, CLAIM_COLUMNS);
    const showHistory = (changes) => changeList(changes, { withSubject: false });
    return [
      heading(said(nameOf(worker)), [label(worker.kind), " · ", said(worker.id)], bar),
      h(
        "div.columns",
        h(
          "div.stack",
          card("Eligibility", blockers(worker)),
          card(
            "Open claims",
            claims.list(worker.claims, (last) => last.id, showClaims, empty("No open claims")),
          ),
          card(
            "History",
            history.list(worker.history, (last) => last.cursor, showHistory, empty("It has been pruned")),
          ),
        ),
        card("Details", details(worker)),
      ),
    ];
  };
  return loaded(live, page);
}
