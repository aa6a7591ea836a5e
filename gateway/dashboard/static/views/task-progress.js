// A task's newest update or, for a command that streams, its output.

import { h } from "../dom.js";
import { count } from "../format.js";
import { alert, card, content, loaded } from "../parts/basics.js";
import { button } from "../parts/controls.js";
import { PAGE_AND_ONE } from "../parts/tables.js";

const MOST_CHANGES = 200;
const MOST_CHARACTERS = 200_000;
const AT_ONCE = 25;
const RETRY_MS = 3000;
const OUTPUT_TYPES = { stdout: "string", stderr: "string", skippedBytes: "number" };
const TERMINAL_CODES = /\x1b\[[0-?]*[ -/]*[@-~]/g;

const changes = (fields) =>
  `recentChanges(filter: {topics: [TASK], entityIds: [$id]}, upTo: $upTo, first: $first) {
    cursor ... on TaskChanged { ${fields} }
  }`;
// An update may hold 128 KiB and never changes. So the live query only lists them, and each is read once.
const LISTED = `subscription ($id: ID!, $upTo: Cursor, $first: Int!) { live { ${changes("taskAction")} } }`;
const UPDATES = `query ($id: ID!, $upTo: Cursor, $first: Int!) { ${changes("update run { id }")} }`;

/** Whether it is what `muster work --stream` sends. Any of the keys may be absent. */
function isOutput(update) {
  const entries = update?.constructor === Object ? Object.entries(update) : [];
  return entries.length > 0 && entries.every(([key, value]) => typeof value === OUTPUT_TYPES[key]);
}

function pieces(update) {
  if (update === null) return [];
  if (!isOutput(update)) return [["aside", typeof update === "string" ? update : JSON.stringify(update)]];
  return [
    update.skippedBytes > 0 && ["aside", `(${count(update.skippedBytes, "byte")} of output skipped)`],
    ...["stdout", "stderr"].map((name) => update[name] && [name, update[name].replace(TERMINAL_CODES, "")]),
  ].filter(Boolean);
}

class Output {
  problem = null;
  /** How many changes to list. It is lowered for a gateway that allows fewer. */
  first = MOST_CHANGES;
  /** The `run` and the `pieces` of each change, by its cursor. */
  #known = new Map();
  #isReading = false;
  #session;
  #id;

  constructor(session, id) {
    this.#session = session;
    this.#id = id;
  }

  /** Of the `listed` changes, the newest that fit, oldest first. Any `earlier` is the cursor before them. */
  page(listed) {
    const [shown, missing] = [[], []];
    let earlier = listed.length === this.first ? listed.at(-1).cursor : null;
    let size = 0;
    for (const [index, { cursor, taskAction }] of listed.slice(0, this.first - 1).entries()) {
      if (taskAction !== "PROGRESSED") continue;
      if (size >= MOST_CHARACTERS) {
        earlier = cursor;
        break;
      }
      const known = this.#known.get(cursor);
      if (known) shown.unshift(known);
      else missing.push(index);
      size += known?.pieces.reduce((sum, [, text]) => sum + text.length, 0) ?? 0;
    }
    this.#known = new Map(shown.map((each) => [each.cursor, each]));
    if (missing.length) this.#read(listed[missing[0]].cursor, missing.at(-1) - missing[0] + 1);
    return { shown, earlier };
  }

  async #read(upTo, many) {
    if (this.#isReading) return;
    this.#isReading = true;
    try {
      const variables = { id: this.#id, upTo, first: Math.min(many, AT_ONCE) };
      const { recentChanges } = await this.#session.api.query(UPDATES, variables);
      // A change that has been pruned meanwhile must not be asked for again.
      this.#known.set(upTo, { cursor: upTo, pieces: [] });
      for (const { cursor, run, update } of recentChanges)
        this.#known.set(cursor, { cursor, run: run?.id, pieces: pieces(update) });
      this.problem = null;
    } catch (error) {
      this.problem = error.message;
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
    this.#isReading = false;
    this.#session.redraw();
  }
}

function transcript(shown) {
  const part = ({ cursor, run, pieces }, index) =>
    h(
      "span",
      { "data-key": cursor },
      index > 0 && run !== shown[index - 1].run && h("span.aside", "(next run)"),
      pieces.map(([kind, text]) => h(`span.${kind}`, text)),
    );
  return h("div.output", { tabindex: 0 }, h("pre", shown.map(part)));
}

export function progressOf(session, address, { id, progress }) {
  const { scratch } = session;
  // Once there has been output, it stays in view whatever the next update is.
  if (!scratch.output && !isOutput(progress)) return progress !== null && card("Progress", content(progress));
  const output = (scratch.output ??= new Output(session, id));
  const upTo = address.get("output") || null;
  const show = ({ recentChanges }) => {
    const { shown, earlier } = output.page(recentChanges);
    const turn = (text, to, isPossible) =>
      button(text, () => address.go({ output: to }), { disabled: !isPossible });
    return [
      output.problem && alert(output.problem),
      transcript(shown),
      (earlier || upTo) && h("div.actions", turn("Earlier", earlier, earlier), turn("Latest", null, upTo)),
    ];
  };
  const live = session.live(LISTED, { id, upTo, first: output.first });
  if (live.error?.code === "LIMIT_EXCEEDED") output.first = PAGE_AND_ONE;
  return card("Output", loaded(live, show));
}
