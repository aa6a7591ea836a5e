// What tasks and delegations share: who may take them, why they wait, and what they have spent.

import { hrefOf } from "../address.js";
import { h } from "../dom.js";
import { count, duration, label, labelText, number, secondsSince } from "../format.js";
import { briefWait, whyNoMachine } from "../words.js";
import { chips, code, muted, toneOf, when } from "./basics.js";
import { link, poolLink } from "./links.js";

export const SELECTOR = "selector { ids kinds capabilities owners labels { key values } }";
export const WAIT = "waitingOn { reason since until noCapacity refusals { reason count } }";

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

/** `workers` is the address of those that could do the work. */
export function whyItWaits({ waitingOn: wait, pool }, workers) {
  const matching = wait.refusals.reduce((sum, each) => sum + each.count, 0);
  const explanations = {
    NOT_DUE: () => ["It is not due until ", when(wait.until), "."],
    NO_MATCHING_WORKER: () => "No worker matches what it asks for.",
    NO_ELIGIBLE_WORKER: () => [
      link(workers, count(matching, "worker")),
      ` could do it, but cannot bid: ${refusalCounts(wait.refusals)}.`,
    ],
    NO_MACHINE: () => [
      "The pool ",
      poolLink(pool),
      ` has no machine for it: ${whyNoMachine(wait.noCapacity)}.`,
    ],
    NOT_TAKEN: () => [
      link(workers, "A worker"),
      " could take it, but has not asked or has other work ahead of it.",
    ],
  };
  return [
    explanations[wait.reason]?.() ?? briefWait(wait.reason),
    wait.reason !== "NOT_DUE" && muted(` It has waited ${duration(secondsSince(wait.since))}.`),
  ];
}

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
