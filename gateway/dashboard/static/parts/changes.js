// How each kind of change is asked for, and told.

import { h } from "../dom.js";
import { label, shortId } from "../format.js";
import { whyNoMachine, whyNotReady } from "../words.js";
import { badge, chips, content, inline, muted, said, toneOf, verdict, when } from "./basics.js";
import { DIFFERENCES, difference } from "./differences.js";
import { delegationLink, poolLink, scheduleLink, taskLink, workerLink } from "./links.js";
import { tellThrottle } from "./throttles.js";
import { tellWork, workChangeFields } from "./work-changes.js";

const WORKER = "worker { id displayName }";

const POOL_CHANGES = `
  ... on PoolChanged { poolState reason pool { name } }
  ... on MachineChanged { machineState reason machine { id pool { name } } }
  ... on LeaseChanged { leaseId leaseState refusal lease { pool { name } } }`;

const REGISTRY_CHANGES = `
  ... on WorkerChanged { workerAction ${DIFFERENCES} ${WORKER} }
  ... on ReadinessChanged { readiness { ready reason } eligibility { reason } previousEligibility { reason } ${WORKER} }
  ... on ClaimChanged { claimState claim { ${WORKER} } }
  ... on DelegationChanged { delegation { id } }
  ... on TaskChanged { task { id title } }
  ... on ScheduleChanged { scheduleName scheduleAction reason submittedTask { id title } }
  ... on ThrottleChanged { throttleName throttleAction key until }
  ${workChangeFields()}`;

export const changeFields = (hasRegistry = true) =>
  `__typename cursor at actor ${POOL_CHANGES} ${hasRegistry ? REGISTRY_CHANGES : ""}`;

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
  // The worker's eligibility is the same, so show its readiness report.
  const report = h("span", readiness.ready ? "Ready" : "Not ready", reason && [": ", reason]);
  return [
    workerLink(worker),
    report,
    eligibility.reason !== "NOT_READY" && [muted("still"), verdict(eligibility)],
  ];
}

function tellSchedule({ scheduleName, scheduleAction, reason, submittedTask }) {
  const task = submittedTask ? taskLink(submittedTask) : "a task";
  const words = {
    UPDATED: "Edited",
    FIRED: ["Submitted ", task],
    TRIGGERED: ["Triggered, and submitted ", task],
    SKIPPED: "Skipped a time",
    REFUSED: "Could not submit its task",
    TOKEN_REVOKED: "Paused itself",
  };
  const what = h("span", words[scheduleAction] ?? label(scheduleAction));
  return [["Schedule ", scheduleLink(scheduleName)], what, muted(said(reason))];
}

// Each function returns the changed record's link, and then the words for the change.
const TELLINGS = {
  WorkerChanged: tellWorker,
  ReadinessChanged: tellReadiness,
  ScheduleChanged: tellSchedule,
  ThrottleChanged: tellThrottle,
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
};

// A newer gateway may send a kind of change that this page has never heard of.
const tellUnknown = (change) => [null, badge(change.__typename.replace(/(?<=[a-z])(?=[A-Z])/g, "_"))];

/** A worker acts in the name of its token's principal, which is then not the one who did it. */
const byWhom = ({ actor }, isByWorker) =>
  actor ? [isByWorker ? "with a token of " : "by ", said(actor)] : "by the gateway";

function tell(change) {
  if (change.task ?? change.delegation) {
    const { title, state, detail, isByWorker } = tellWork(change);
    const subject = change.task ? taskLink(change.task) : delegationLink(change.delegation);
    const kind = change.task ? "Task " : "Delegation ";
    return { subject: [kind, subject], words: [h("span", title), state && badge(state), detail], isByWorker };
  }
  const [subject, ...words] = (TELLINGS[change.__typename] ?? tellUnknown)(change);
  return { subject, words };
}

export function changeList(changes, { withSubject = true } = {}) {
  const line = (change) => {
    const { subject, words, isByWorker } = tell(change);
    return h(
      "li",
      { "data-key": change.cursor },
      when(change.at),
      inline(withSubject && h("span.subject", subject), words),
      muted(byWhom(change, isByWorker)),
    );
  };
  return h("ol.changes", changes.map(line));
}

/** The changes of one task or delegation. */
export function timeline(changes) {
  const step = (change) => {
    const { title, state, detail, value, isByWorker } = tellWork(change);
    return h(
      `li.${toneOf(state ?? change.taskState ?? change.delegationState)}`,
      { "data-key": change.cursor },
      inline(h("strong", title), state && badge(state), detail),
      h("div.small.muted", when(change.at), " ", byWhom(change, isByWorker)),
      value != null && content(value),
    );
  };
  return h("ol.timeline", changes.map(step));
}
