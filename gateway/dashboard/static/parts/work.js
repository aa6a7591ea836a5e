// What tasks and delegations share: who may take them, why they wait, and what they have spent.

import { hrefOf } from "../address.js";
import { h } from "../dom.js";
import { count, duration, label, labelText, number, secondsSince } from "../format.js";
import { briefWait, whyNoMachine } from "../words.js";
import { chips, code, machineName, muted, toneOf, when } from "./basics.js";
import { delegationLink, link, poolLink, taskLink, workerLink } from "./links.js";
import { THROTTLE_USE, whyThrottled } from "./throttles.js";

export const SELECTOR = "selector { ids kinds capabilities owners labels { key values } }";
export const WAIT = `waitingOn {
  reason since until reservedUntil noCapacity refusals { reason count } worker { id displayName }
  throttle ${THROTTLE_USE} machine { id host }
}`;
const MOST_CHILDREN = 5;
// Seconds. A task with no deadline is given one ten years ahead.
const AS_GOOD_AS_NEVER = 5 * 365 * 86_400;
/** The fields of a delegation that `whatItAwaits` and `whoHasIt` need. */
export const UNDER_WAY = `
  state expiresAt abortBy worker { id displayName } task { id }
  run { startedAt endedAt abortRequested claim { expiresAt } }
  waitingFor(first: ${MOST_CHILDREN + 1}) { count tasks { id title } delegations { id } }`;

const labelTerms = (matches) =>
  (matches ?? []).flatMap(({ key, values }) => values?.map((value) => labelText({ key, value })) ?? [key]);

export function selectorChips({ ids, kinds, capabilities, owners, labels }) {
  const conditions = [
    kinds && h("span", kinds.map(label).join(" or ")),
    ...(capabilities ?? []).map(code),
    ...(labels ?? []).map((match) => code(labelTerms([match]).join(" or "))),
    owners && h("span", `owned by ${owners.join(" or ")}`),
    ...(ids ?? []).map((id) => code(`id ${id}`)),
  ];
  return chips(conditions.filter(Boolean), 6) ?? h("span", "Any worker");
}

export function selectorText({ ids, kinds, capabilities, owners, labels }) {
  const conditions = [
    kinds?.map(label).join(" or "),
    ...(capabilities ?? []),
    ...(labels ?? []).map((match) => labelTerms([match]).join(" or ")),
    owners && `owned by ${owners.join(" or ")}`,
    ids && `id ${ids.join(" or ")}`,
  ];
  return conditions.filter(Boolean).join(", ") || "any worker";
}

export const matchingWorkers = ({ ids, kinds, capabilities, owners, labels }, eligibility) =>
  hrefOf("workers", null, {
    id: ids,
    kind: kinds,
    capability: capabilities,
    owner: owners,
    label: labelTerms(labels),
    eligibility,
  });

/** The `states` of a filter, for a choice of one state, of all the `open` ones, or of none. */
export function statesFor(chosen, open) {
  if (chosen === "OPEN") return open;
  return chosen ? [chosen] : null;
}

export const refusalCounts = (refusals) =>
  refusals.map((each) => `${number(each.count)} ${label(each.reason).toLowerCase()}`).join(", ");

/**
 * `workers` is the address of those that match, for when more than one may take the work. `limits` are those
 * of the throttle that holds it back.
 */
export function whyItWaits({ waitingOn: wait, pool }, workers, limits) {
  const matching = wait.refusals.reduce((sum, each) => sum + each.count, 0);
  const only = wait.worker && workerLink(wait.worker);
  const explanations = {
    NOT_DUE: () => ["It is not due until ", when(wait.until), "."],
    THROTTLED: () => whyThrottled(wait, limits),
    NO_MATCHING_WORKER: () => "No worker matches what it asks for.",
    NO_ELIGIBLE_WORKER: () => [
      only ?? link(workers, count(matching, "worker")),
      " could do it, but cannot bid: ",
      only ? label(wait.refusals[0].reason).toLowerCase() : refusalCounts(wait.refusals),
      ".",
    ],
    NO_MACHINE: () =>
      wait.machine
        ? ["It waits for a slot on its workspace's machine, ", machineName(wait.machine), " in ", poolLink(pool), "."]
        : ["The pool ", poolLink(pool), ` has no machine for it: ${whyNoMachine(wait.noCapacity)}.`],
    NOT_TAKEN: () => [
      only ?? link(workers, "A worker"),
      " could take it, but has not asked or has other work ahead of it.",
    ],
  };
  return [
    explanations[wait.reason]?.() ?? briefWait(wait.reason),
    wait.reservedUntil && [
      " It is kept for the worker that last had it until ",
      when(wait.reservedUntil),
      ".",
    ],
    wait.reason !== "NOT_DUE" && muted(` It has waited ${duration(secondsSince(wait.since))}.`),
  ];
}

function awaitedChildren({ count: needed, tasks, delegations }) {
  const children = [...delegations.map(delegationLink), ...tasks.map(taskLink)];
  const names = children.slice(0, MOST_CHILDREN).map((child, index) => [index > 0 && ", ", child]);
  const others = children.length > MOST_CHILDREN && " and others";
  if (children.length === 1) return ["its child ", names];
  if (needed < children.length) return ["the first of its children ", names, others];
  return [`${number(needed)} children: `, names, others];
}

/** For a suspended task's delegation, or an idle one. */
export function whatItAwaits({ waitingFor, task, expiresAt }) {
  return [
    "It waits for ",
    waitingFor ? awaitedChildren(waitingFor) : "a message, such as a child's result",
    ". It holds no slot meanwhile. ",
    task
      ? -secondsSince(expiresAt) < AS_GOOD_AS_NEVER && ["It expires at ", when(expiresAt), "."]
      : ["It is stopped at ", when(expiresAt), " if it is still idle and has no open children."],
  ];
}

/** For a delegation with an open run. */
export function whoHasIt({ worker, run, abortBy }) {
  const holder = [workerLink(worker), " has had it since ", when(run.startedAt)];
  if (!run.abortRequested) return [holder, "."];
  const limit = abortBy
    ? ["If it does not, the gateway ends the run at ", when(abortBy), "."]
    : ["If it stays silent, the run ends when its claim expires, at ", when(run.claim.expiresAt), "."];
  return [holder, ", and has been asked to abort. ", limit];
}

/** A task that is between runs has no worker, and may go to another. */
export const workerOf = ({ worker, task, state }) => [
  task && ["STARTING", "IDLE"].includes(state) && muted("Last on "),
  workerLink(worker),
];

/** A task's delegation is better known as the task. */
export const workLink = (delegation) =>
  delegation.task ? taskLink(delegation.task) : delegationLink(delegation);

/** The first thing on a page of work. */
export const standing = (state, title, ...content) =>
  h(`section.card.standing.${toneOf(state)}`, { "data-key": "standing" }, h("h2", title), content);

export const hiddenContent = (whose) =>
  h(
    "p.muted",
    `Its content is hidden from this token. To see it, be ${whose}, own its worker, or have MODERATE.`,
  );

/** Null where the viewer may stop or change it. For a child, only the gateway can tell who else may. */
export function whyNotSteered(session, { parent }, starter) {
  const isStarter = starter === session.viewer.principal && session.may("DISPATCH");
  if (isStarter || session.may("MODERATE") || (parent && session.may("WRITE", "DISPATCH"))) return null;
  return `This needs MODERATE, or to be ${starter} with ${parent ? "WRITE" : "DISPATCH"}.`;
}

export const spent = (used, ceiling) => [number(used), ceiling !== null && muted(` of ${number(ceiling)}`)];
