// A logged change of a worker's or a task's fields, from what to what.

import { h } from "../dom.js";
import { label, labelText, moment } from "../format.js";
import { muted, said } from "./basics.js";
import { selectorText } from "./work.js";

const listed = (show) => (items) => items.map(show).join(", ") || "none";

// For each field: its title, and how a value of it reads.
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
  title: ["Title"],
  selector: ["Open to", selectorText],
  priority: ["Priority"],
  notBefore: ["Not before", moment],
  deadline: ["Deadline", moment],
};

export const DIFFERENCES = "fields { field before after }";

/** A field of a record that `isNew` has no earlier value. */
export function difference({ field, before, after }, isNew = false) {
  const [title, show = String] = FIELDS[field] ?? [field, JSON.stringify];
  const side = (value) => (value === null ? "none" : said(show(value)));
  return h("span.difference", muted(`${title}: `), !isNew && [side(before), " → "], side(after));
}
