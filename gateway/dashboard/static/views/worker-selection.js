// The workers that are ticked in the list, and what can be done to them together.

import { h } from "../dom.js";
import { count, nameOf, number } from "../format.js";
import { actionBar, button } from "../parts/controls.js";
import { archive, drain, pause, resume } from "./worker-statuses.js";

const STATUSES = ["ACTIVE", "PAUSED", "DISABLED"];

export class Selection {
  #session;
  #filter;
  #ids = new Set();
  /** Whether it is all that match the filter, on every page. */
  #isAll = false;

  /** It lasts from page to page, but not to another filter, where ticked rows might not be seen. */
  static of(session, filter) {
    const kept = session.scratch.selection;
    if (!kept || JSON.stringify(kept.#filter) !== JSON.stringify(filter)) {
      session.scratch.selection = new Selection(session, filter);
    }
    return session.scratch.selection;
  }

  constructor(session, filter) {
    this.#session = session;
    this.#filter = filter;
  }

  /** For one worker of a page or, without one, for the whole page. */
  tickBox(page, worker) {
    const ids = (worker ? [worker] : page).map(({ id }) => id);
    const onchange = ({ target }) => {
      if (this.#isAll) this.#ids = new Set(page.map(({ id }) => id));
      for (const id of ids) this.#ids[target.checked ? "add" : "delete"](id);
      this.#setAll(false);
    };
    return h("input", {
      type: "checkbox",
      "aria-label": worker ? `Select ${nameOf(worker)}` : "Select this page",
      checked: this.#isAll || ids.every((id) => this.#ids.has(id)),
      onchange,
    });
  }

  /** `total` is the number that match the filter, once that is known. */
  bar(total) {
    const size = this.#isAll ? total : this.#ids.size;
    if (!size) return null;
    const session = this.#session;
    const target = {
      name: this.#isAll ? `all ${count(size, "matching worker")}` : count(size, "worker"),
      // The gateway takes no filter without a condition.
      filter: this.#isAll
        ? { ...this.#filter, statuses: STATUSES }
        : { ids: [...this.#ids], archived: this.#filter.archived },
      whyNot: session.may("WRITE", "MODERATE") ? null : "Changing workers needs the scope WRITE or MODERATE.",
      onChanged: () => this.#clear(),
    };
    const actions = this.#filter.archived ? [resume] : [pause, drain, resume, archive];
    return h(
      "div.selection.actions",
      { role: "group", "aria-label": "Selected workers", "data-key": "selection" },
      h("strong", `${number(size)} selected`),
      total > size && button(`Select all ${number(total)}`, () => this.#setAll(true), { "data-key": "all" }),
      button("Clear", () => this.#clear(), { "data-key": "clear" }),
      actionBar(
        session,
        actions.map((action) => action(session, target)),
      ),
    );
  }

  #setAll(isAll) {
    this.#isAll = isAll;
    this.#session.redraw();
  }

  #clear() {
    this.#ids.clear();
    this.#setAll(false);
  }
}
