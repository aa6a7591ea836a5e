// The form that edits a worker.

import { labelText, nameOf } from "../format.js";
import { editedLabels, survivesTyping, wholeNumber } from "../typed.js";

const CONFLICT =
  "Someone else changed this worker, so nothing was saved. Any field that they changed says so. " +
  "Save again to apply what you typed.";

const text = (typed) => typed.trim() || null;

const FIELDS = [
  { name: "displayName", title: "Name", parse: text },
  { name: "settlementAccountRef", title: "Account", parse: text },
  {
    name: "maxConcurrent",
    title: "Ceiling",
    parse: (typed, title) => wholeNumber(typed, title, 0),
    read: (worker) => worker.concurrency.maxConcurrent,
    recipientDecides: true,
  },
  {
    name: "readinessTtlSeconds",
    title: "Readiness TTL, in seconds",
    parse: (typed, title) => wholeNumber(typed, title, 1),
    recipientDecides: true,
  },
  {
    name: "labels",
    title: "Labels",
    hint: "One key=value on each line.",
    rows: 3,
    parse: (typed, title, base, worker) => editedLabels(typed, title, base, worker.labels),
    write: (pairs) => pairs.map(labelText).toSorted().join("\n"),
  },
];

const asText = (field, value) => field.write?.(value) ?? String(value ?? "");
const shown = (field, worker) => asText(field, field.read ? field.read(worker) : worker[field.name]);

/** `current` gives the worker as it is at that moment. A field follows that until it is touched. */
export function edit(session, current, whyNot) {
  const opened = current();
  const isRecipient = opened.subject.kind === "RECIPIENT";
  const hasOddLabels = !opened.labels.every(survivesTyping);
  const editable = FIELDS.filter(
    (field) => !(isRecipient && field.recipientDecides) && !(hasOddLabels && field.name === "labels"),
  );
  let expectedVersion = opened.recordVersion;

  const withValue = (field) => ({ ...field, value: shown(field, current()), isLive: true, placeholder: "None" });

  async function perform(typed, { touched, bases }) {
    const worker = current();
    const sent = editable
      .filter(({ name }) => name in touched)
      .map((field) => [field, field.parse(typed[field.name], field.title, bases[field.name], worker)]);
    const input = {
      id: opened.id,
      // Labels are merged with those that the page has, which must therefore be the newest.
      expectedVersion: Math.min(expectedVersion, worker.recordVersion),
      ...Object.fromEntries(sent.map(([{ name }, value]) => [name, value])),
    };
    try {
      await session.api.mutate("updateWorker", input, {
        errorFields: "... on VersionConflict { currentVersion }",
      });
    } catch (error) {
      if (error.code !== "VERSION_CONFLICT") throw error;
      expectedVersion = error.currentVersion;
      const isKnown = current().recordVersion === expectedVersion;
      if (isKnown && sent.every(([field, value]) => asText(field, value) === shown(field, current())))
        return "It has these values already.";
      throw new Error(CONFLICT);
    }
    return "Saved.";
  }

  return {
    verb: "Edit",
    whyNot,
    dialog: {
      title: `Edit ${nameOf(opened)}`,
      text: [
        isRecipient && "Its recipient decides its ceiling and its readiness. ",
        hasOddLabels &&
          "Its labels hold characters that this form would lose, so change those through the API.",
      ],
      confirm: "Save",
      fields: () => editable.map(withValue),
    },
    perform,
  };
}
