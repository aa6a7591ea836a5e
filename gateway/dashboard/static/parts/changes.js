// How each kind of change is asked for, and told.

import { h } from "../dom.js";
import { label, labelText, moment, shortId } from "../format.js";
import { whyNoMachine, whyNotReady } from "../words.js";
import { badge, chips, inline, muted, said, verdict, when } from "./basics.js";
import { delegationLink, poolLink, taskLink, workerLink } from "./links.js";

const WORKER = "worker { id displayName }";

const POOL_CHANGES = `
  ... on PoolChanged { poolState reason pool { name } }
  ... on MachineChanged { machineState reason machine { id pool { name } } }
  ... on LeaseChanged { leaseId leaseState refusal lease { pool { name } } }`;

const REGISTRY_CHANGES = `
  ... on WorkerChanged { workerAction fields { field before after } ${WORKER} }
  ... on ReadinessChanged { readiness { ready reason } eligibility { reason } previousEligibility { reason } ${WORKER} }
  ... on ClaimChanged { claimState claim { ${WORKER} } }
  ... on DelegationChanged { delegationAction delegationState delegation { id ${WORKER} } }
  ... on TaskChanged { taskAction taskState task { id title } }`;

export const changeFields = (hasRegistry = true) =>
  `__typename cursor at actor ${POOL_CHANGES} ${hasRegistry ? REGISTRY_CHANGES : ""}`;

const listed = (show) => (items) => items.map(show).join(", ") || "none";

// For each field of a worker: its title, and how a value of it reads.
const FIELDS = {
  displayName: ["Name"],
  status: ["Status", label],
  statusNote: ["Note"],
  kind: ["Kind", label],
  subject: ["Subject", ({ ref }) => ref],
  owningPrincipal: ["Owner"],
  definition: ["Definition", ({ definitionId, version }) => `${definitionId} ${version}`],
  maxConcurrent: ["Ceiling"],
  readinessTtlSeconds: ["Readiness TTL", (seconds) => `${seconds} s`],
  archiveAfterSeconds: ["Archive after", (seconds) => `${seconds} s`],
  settlementAccountRef: ["Account"],
  capabilities: ["Capabilities", listed(({ ref, hash }) => `${ref} (${hash})`)],
  labels: ["Labels", listed(labelText)],
  archivedAt: ["Archived", moment],
  drainDeadline: ["Drain deadline", moment],
};

function difference({ field, before, after }, isNew) {
  const [title, show = String] = FIELDS[field] ?? [field, JSON.stringify];
  const side = (value) => (value === null ? "none" : said(show(value)));
  return h("span.difference", muted(`${title}: `), !isNew && [side(before), " → "], side(after));
}

function tellWorker({ worker, workerAction, fields }) {
  const isNew = workerAction === "REGISTERED";
  const differences = fields.map((each) => difference(each, isNew));
  return [workerLink(worker), badge(workerAction), chips(differences, isNew ? 1 : 4)];
}

function tellReadiness({ worker, readiness, eligibility, previousEligibility: before }) {
  const reason = said(whyNotReady(readiness.reason));
  if (before?.reason !== eligibility.reason) {
    return [workerLink(worker), before && [verdict(before), "→"], verdict(eligibility), muted(reason)];
  }
  // Its verdict stands, so what has changed is what it says of itself.
  const report = h("span", readiness.ready ? "Ready" : "Not ready", reason && [": ", reason]);
  return [
    workerLink(worker),
    report,
    eligibility.reason !== "NOT_READY" && [muted("still"), verdict(eligibility)],
  ];
}

// Each gives what changed, and then the rest.
const TELLINGS = {
  WorkerChanged: tellWorker,
  ReadinessChanged: tellReadiness,
  ClaimChanged: ({ claim, claimState }) => [["Claim on ", workerLink(claim.worker)], badge(claimState)],
  // A pool whose driver has failed is still RUNNING, and must not show as green.
  PoolChanged: ({ pool, poolState, reason }) => [
    ["Pool ", poolLink(pool)],
    poolState !== "RUNNING" && badge(poolState),
    muted(reason),
  ],
  MachineChanged: ({ machine, machineState, reason }) => [
    [`Machine ${shortId(machine.id)} in `, poolLink(machine.pool)],
    badge(machineState),
    muted(said(reason)),
  ],
  LeaseChanged: ({ leaseId, lease, leaseState, refusal }) => [
    [`Lease ${shortId(leaseId)} in `, poolLink(lease.pool)],
    badge(leaseState),
    refusal && muted(whyNoMachine(refusal)),
  ],
  DelegationChanged: ({ delegation, delegationAction, delegationState }) => [
    [delegationLink(delegation), " to ", workerLink(delegation.worker)],
    badge(delegationState),
    muted(label(delegationAction)),
  ],
  TaskChanged: ({ task, taskAction, taskState, actor }) => [
    ["Task ", taskLink(task)],
    badge(taskState),
    taskAction !== taskState && muted(taskAction === "UPDATED" && !actor ? "Fell due" : label(taskAction)),
  ],
};

// A newer gateway may send a kind of change that this page has never heard of.
const tellUnknown = (change) => [null, badge(change.__typename.replace(/(?<=[a-z])(?=[A-Z])/g, "_"))];

export const byWhom = ({ actor }) => ["by ", said(actor) ?? "the gateway"];

export function changeList(changes, { withSubject = true } = {}) {
  const line = (change) => {
    const [subject, ...rest] = (TELLINGS[change.__typename] ?? tellUnknown)(change);
    return h(
      "li",
      { "data-key": change.cursor },
      when(change.at),
      inline(withSubject && h("span", subject), rest),
      muted(byWhom(change)),
    );
  };
  return h("ol.changes", changes.map(line));
}
