// The workers that are ticked in the list, and what can be done to them together.

import { h } from "../dom.js";
import { nameOf, number } from "../format.js";
import { findAll } from "../network/many.js";
import { actionBar, button } from "../parts/controls.js";
import { PAGE_INFO } from "../parts/tables.js";
import { archive, drain, pause, resume } from "./worker-statuses.js";

const COUNT = "subscription ($filter: WorkerFilter) { live { workerStats(filter: $filter) { total } } }";
const FIND = `query ($filter: WorkerFilter, $first: Int!, $after: String) {
  workers(filter: $filter, first: $first, after: $after) { nodes { id displayName archivedAt } ${PAGE_INFO} }
}`;

export class Selection {
  #session;
  #filter;
  #ids = new Set();
  /** Whether it is all that match the filter, on every page. */
  #isAll = false;

  /** The selection lasts from page to page, but not to another filter, where ticked rows might not be seen. */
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

  /** The box of one worker or, without `worker`, of the whole page. */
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
    if (!this.#isAll && !this.#ids.size) return null;
    const session = this.#session;
    // A ticked worker that has left the list is no longer shown, and so no longer selected.
    const filter = this.#isAll ? this.#filter : { ...this.#filter, ids: [...this.#ids] };
    const ticked = this.#isAll ? null : session.live(COUNT, { filter });
    const counted = ticked?.isStale ? null : ticked?.data?.workerStats.total;
    const size = this.#isAll ? total : (counted ?? this.#ids.size);
    if (!size) return null;
    const target = {
      subject: JSON.stringify(this.#filter),
      filter,
      find: () => findAll(session.api, FIND, filter),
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
