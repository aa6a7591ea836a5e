// Lists, a page at a time.

import { h } from "../dom.js";
import { number } from "../format.js";
import { muted } from "./basics.js";
import { button } from "./controls.js";

export const PAGE = 25;
/** For a list that does not say whether it goes on: one more than is shown. */
export const PAGE_AND_ONE = PAGE + 1;
export const PAGE_INFO = "pageInfo { hasNextPage endCursor }";

/** Stands for a list's total until that comes. For a list that has failed, it never will. */
export const counting = (live) => (live.error ? null : "Counting…");

/** Scrolls back to the top of a list's card, if that has left the screen. */
export function showTop(card) {
  if (card?.getBoundingClientRect().top < 0) card.scrollIntoView();
}

/** `columns` maps each heading to its cell. `tick`, if given, makes a row's tick box, and the head's. */
export function table(items, columns, tick) {
  const entries = Object.entries(columns);
  const head = entries.map(([title]) => h("th", { scope: "col" }, title));
  const row = (item) =>
    h(
      "tr",
      { "data-key": item.id },
      tick && h("td.ticking", tick(item)),
      entries.map(([title, show]) => h("td", { "data-title": title }, h("div", show(item)))),
    );
  return h("table", h("thead", h("tr", tick && h("th.ticking", tick()), head)), h("tbody", items.map(row)));
}

/** A list's place. The address holds where each page so far began, so the way back survives a reload. */
export class Pager {
  #address;
  #name;
  #trail;

  constructor(address, name = "after") {
    this.#address = address;
    this.#name = name;
    this.#trail = address.all(name);
  }

  get after() {
    return this.#trail.at(-1) ?? null;
  }

  get skipped() {
    return PAGE * this.#trail.length;
  }

  /** What stands for a cursor in a list that is paged by `skipped`. */
  get nextPlace() {
    return this.skipped + PAGE;
  }

  /** For a connection. `show` gets the page's items, and `none` stands where the whole list is empty. */
  connection({ nodes, pageInfo, totalCount }, show, none) {
    return this.#render(nodes, pageInfo.hasNextPage && pageInfo.endCursor, totalCount, show, none);
  }

  /** For a list of `PAGE_AND_ONE`. `cursorOf` is given the last item that is shown, and the one after it. */
  list(items, cursorOf, show, none, total) {
    const next = items.length > PAGE && cursorOf(items[PAGE - 1], items[PAGE]);
    return this.#render(items.slice(0, PAGE), next, total, show, none);
  }

  /** For a list that has come whole. */
  whole(items, show, none) {
    const page = items.slice(this.skipped, this.skipped + PAGE_AND_ONE);
    return this.list(page, () => this.nextPlace, show, none, items.length);
  }

  #render(items, next, total, show, none) {
    const trail = this.#trail;
    if (!items.length && !trail.length) return none;
    const go = (to) => (event) => {
      // While another page is on its way, `next` is still that of the page on the screen.
      if (event.target.closest("[aria-busy]")) return;
      showTop(event.target.closest(".card"));
      this.#address.go({ [this.#name]: to });
    };
    const turn = (text, to, isPossible) => button(text, go(to), { disabled: !isPossible });
    const place = `Page ${number(trail.length + 1)}${total === undefined ? "" : ` · ${number(total)} in all`}`;
    return [
      items.length ? show(items) : h("div.empty", "Nothing is left on this page."),
      (next || trail.length > 0) &&
        h(
          "nav.pager",
          { "aria-label": "Pages" },
          muted(place),
          turn("First", [], trail.length),
          turn("Previous", trail.slice(0, -1), trail.length),
          turn("Next", [...trail, next], next),
        ),
    ];
  }
}
