// An action on many records first finds them, and then names each by its id. So it touches what its dialog
// showed, whatever has come to match the filter since.

import { number } from "../format.js";
import { PAGE } from "../parts/tables.js";

const AT_ONCE = 500;
const MOST = 100_000;
const PATIENCE_MS = 60_000;

/** `query` takes `$filter`, `$first` and `$after`, and selects the `nodes` and `pageInfo` of one list. */
export async function findAll(api, query, filter, first = AT_ONCE) {
  const found = [];
  for (let after = null; ; ) {
    let page;
    try {
      [page] = Object.values(await api.query(query, { filter, first, after }, PATIENCE_MS));
    } catch (error) {
      if (error.code === "LIMIT_EXCEEDED" && first > PAGE) return findAll(api, query, filter, PAGE);
      throw error;
    }
    found.push(...page.nodes);
    if (!page.pageInfo.hasNextPage) return found;
    if (found.length >= MOST)
      throw new Error(`Over ${number(MOST)} match. Narrow the filter, or use the muster command.`);
    after = page.pageInfo.endCursor;
  }
}

/** Sends a mutation for many, a batch of ids at a time, and adds up what it `changed` and `skipped`. */
export async function changeEach(api, mutation, ids, inputFor, type) {
  const tally = { changed: 0, skipped: 0 };
  for (let start = 0; start < ids.length; start += AT_ONCE) {
    const options = { fields: "changed skipped", type, patienceMs: ids.length > 1 ? PATIENCE_MS : undefined };
    try {
      const payload = await api.mutate(mutation, inputFor(ids.slice(start, start + AT_ONCE)), options);
      tally.changed += payload.changed;
      tally.skipped += payload.skipped;
    } catch (error) {
      if (tally.changed) error.message = `It stopped after changing ${number(tally.changed)}. ${error.message}`;
      throw error;
    }
  }
  return tally;
}
