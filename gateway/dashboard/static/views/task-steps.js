// The values that a task's runs have saved. They may total 32 MB, so each is read only on request.

import { h } from "../dom.js";
import { alert, card, content, empty, muted, said } from "../parts/basics.js";
import { button } from "../parts/controls.js";
import { Pager } from "../parts/tables.js";

// Any run gives the steps of the whole task.
const NAMES = "query ($id: ID!) { task(id: $id) { runs(first: 1) { steps { name } } } }";
const VALUES = `query ($id: ID!, $prefix: String!) {
  task(id: $id) { runs(first: 1) { steps(prefix: $prefix) { name value } } }
}`;
const CLIENTS_OWN = /^(\d+\/)?muster\//;
const PATIENCE_MS = 60_000;

class Steps {
  /** Null until they have been read. */
  names = null;
  values = new Map();
  problem = null;
  isReading = false;
  #session;
  #id;

  constructor(session, id) {
    this.#session = session;
    this.#id = id;
  }

  readNames() {
    return this.#read(NAMES, {}, (steps) => {
      this.names = steps.map(({ name }) => name).filter((name) => !CLIENTS_OWN.test(name));
    });
  }

  readValue(name) {
    return this.#read(VALUES, { prefix: name }, (steps) => {
      const step = steps.find((each) => each.name === name);
      if (step) this.values.set(name, step.value);
      else this.problem = "That step is gone, or hidden from this token.";
    });
  }

  async #read(query, variables, keep) {
    [this.isReading, this.problem] = [true, null];
    this.#session.redraw();
    try {
      const { task } = await this.#session.api.query(query, { id: this.#id, ...variables }, PATIENCE_MS);
      keep(task?.runs[0]?.steps ?? []);
    } catch (error) {
      this.problem = error.message;
    }
    this.isReading = false;
    this.#session.redraw();
  }
}

export function stepsOf(session, address, task) {
  if (!task.startedAt || !task.contentVisible) return null;
  const steps = (session.scratch.steps ??= new Steps(session, task.id));
  const line = (name) =>
    h(
      "li",
      { "data-key": name },
      h(
        "div.spread",
        h("strong", said(name)),
        !steps.values.has(name) && button("Show value", () => steps.readValue(name)),
      ),
      steps.values.has(name) && content(steps.values.get(name)),
    );
  const show = (names) => h("ol.entries", names.map(line));
  return card(
    "Steps",
    steps.problem && alert(steps.problem),
    steps.names && new Pager(address, "steps").whole(steps.names, show, empty("It has saved no step")),
    h(
      "div.spread",
      muted(steps.names ? "This list does not update by itself." : "What it has saved for later runs."),
      button(steps.names ? "Load again" : "Load steps", () => steps.readNames(), {
        "aria-busy": steps.isReading && "true",
      }),
    ),
  );
}
