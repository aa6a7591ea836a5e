// Keeps a person's runs, and their readiness, from lapsing for as long as the page is open.

import { shortId, titleOf } from "../format.js";
import { newKey } from "../link/api.js";
import { said } from "../parts/basics.js";
import { PAGE_AND_ONE } from "../parts/tables.js";
import { whyEnded } from "../words.js";
import { STANDING } from "./worker.js";

/** How long a task stays with a person whose page has closed. */
export const HOLD_SECONDS = 900;

const DESK = `subscription ($id: ID!) { live { worker(id: $id) {
  id displayName readinessTtlSeconds ${STANDING} readiness { fence }
  runs(first: ${PAGE_AND_ONE}) {
    id abortRequested claim { expiresAt } messages { id sequence kind body }
    delegation { id task { id title body } }
  }
} } }`;
const ENDING = "query ($id: ID!) { task(id: $id) { endReason } }";
const RENEWAL_MS = 20_000;

export const titleOfRun = ({ delegation }) =>
  delegation.task ? titleOf(delegation.task) : shortId(delegation.id);

export class Desk {
  #session;
  #held = [];
  #settled = new Set();
  #renewedAt = 0;
  #reportedAt = 0;

  constructor(session) {
    this.#session = session;
    this.live = session.lasting(DESK).ask({ id: session.viewer.workerId });
  }

  get worker() {
    return this.live.data?.worker;
  }

  get runs() {
    return this.worker?.runs ?? [];
  }

  /** A call that fails is made again at a later beat, and the page shows whatever has lapsed. */
  beat() {
    if (this.worker)
      Promise.allSettled([...this.#tellOfLosses(), ...this.#renewRuns(), this.#renewReadiness()]);
  }

  report(ready) {
    const { id, readiness } = this.worker;
    this.#reportedAt = Date.now();
    // The clock keeps the fence above that of a report which the page has not been shown yet.
    const [next, now] = [BigInt(readiness.fence ?? 0) + 1n, BigInt(this.#reportedAt)];
    const input = { id, fence: String(next > now ? next : now), ready, reason: ready ? null : "Away" };
    return this.#session.api.mutate("reportWorkerReadiness", input);
  }

  async settle({ id }, settlement) {
    // Noted first, as the run may leave the page before the answer comes.
    this.#settled.add(id);
    try {
      await this.#session.api.mutate("settleRun", { id, ...settlement });
    } catch (error) {
      if (error.code !== "UNAVAILABLE") this.#settled.delete(id);
      throw error;
    }
  }

  #tellOfLosses() {
    const lost = this.#held.filter(
      ({ id }) => !this.#settled.has(id) && !this.runs.some((run) => run.id === id),
    );
    this.#held = this.runs;
    return lost.map(async (run) => {
      const { task } = run.delegation;
      const found = task && (await this.#session.api.query(ENDING, { id: task.id }).catch(() => null));
      const reason = found?.task?.endReason;
      const why = reason
        ? whyEnded(reason)
        : "It was stopped, ran out of time, or was handed back elsewhere.";
      this.#session.actions.warn([said(titleOfRun(run)), ` is no longer yours. ${why}`]);
    });
  }

  #renewRuns() {
    if (Date.now() - this.#renewedAt < RENEWAL_MS) return [];
    this.#renewedAt = Date.now();
    const renew = ({ id }) =>
      this.#session.api.mutate("continueRun", { id, key: newKey(), takeMessages: false });
    return this.runs.map(renew);
  }

  #renewReadiness() {
    const { readinessTtlSeconds: ttl, readiness } = this.worker;
    const isDue = ttl && Date.now() - this.#reportedAt > (1000 * ttl) / 3;
    return isDue && readiness.ready && this.report(true);
  }
}
