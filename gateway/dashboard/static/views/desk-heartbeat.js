// Keeps a person's runs, and their readiness, from lapsing for as long as the page is open.

import { newKey } from "../network/api.js";
import { said } from "../parts/basics.js";
import { PAGE_AND_ONE } from "../parts/tables.js";
import { Answers } from "./desk-answers.js";
import { FATE, whyLost, workOf } from "./desk-outcomes.js";
import { STANDING } from "./worker.js";

/** How long a task stays with a person whose page has closed. */
export const HOLD_SECONDS = 900;
export const HAND_BACK = { outcome: "ABORTED", requeue: true };

// Each card has its own query for bodies, so that a renewal does not send them all again.
const DESK = `subscription ($id: ID!) { live { worker(id: $id) {
  id displayName readinessTtlSeconds ${STANDING} readiness { fence }
  runs(first: ${PAGE_AND_ONE}) {
    id startedAt abortRequested claim { expiresAt } messages { sequence }
    delegation {
      id starter state acceptedMessage { sequence }
      task { id title state choices deadline timeoutSeconds labels { key value } }
    }
  }
} } }`;
const FATE_OF = `query ($id: ID!) { delegation(id: $id) { ${FATE} } }`;
const HOLDINGS = `query ($id: ID!) { worker(id: $id) {
  readiness { fence } runs(first: ${PAGE_AND_ONE}) { id }
} }`;
const RENEWAL_MS = 20_000;

export class Desk {
  /** The id of an element that is to have the focus, once it is on the page. */
  focusOn = null;
  /** The id of the task that one click is taking and answering. */
  deciding = null;
  #session;
  #worker;
  /** The ids of the runs that one click has begun and ended. */
  #fleeting = new Set();
  #held = [];
  #settling = null;
  /** The ids of the runs that this page has ended, and of those that it may have. */
  #settled = new Set();
  #doubted = new Set();
  #renewedAt = 0;
  #reportedAt = 0;
  #fence = 0n;

  constructor(session) {
    this.#session = session;
    this.answers = new Answers(session.drafts);
    this.live = session.lasting(DESK).ask({ id: session.viewer.workerId });
  }

  /** A run that one click begins and ends is never shown, since its card would push the page down and up. */
  get worker() {
    const worker = this.live.data?.worker;
    if (!this.deciding && !worker?.runs.some(({ id }) => this.#fleeting.has(id))) this.#worker = worker;
    return this.#worker;
  }

  /** A run that is being settled stays until the answer comes, whether the live query is earlier or later. */
  get runs() {
    const open = (this.worker?.runs ?? []).filter(({ id }) => !this.#settled.has(id));
    const isGoneEarly = this.#settling && !this.deciding && !open.some(({ id }) => id === this.#settling.id);
    return isGoneEarly ? [this.#settling, ...open] : open;
  }

  /** A call that fails is made again at a later beat, and the page shows whatever has lapsed. */
  beat() {
    if (this.worker)
      Promise.allSettled([...this.#tellOfLosses(), ...this.#renewRuns(), this.#renewReadiness()]);
  }

  report(ready, { fence } = this.worker.readiness) {
    this.#reportedAt = Date.now();
    // The clock keeps the fence above that of a report which the page has not been shown yet.
    const floors = [BigInt(fence ?? 0) + 1n, this.#fence + 1n, BigInt(this.#reportedAt)];
    this.#fence = floors.reduce((most, each) => (each > most ? each : most));
    const id = this.#session.viewer.workerId;
    const input = { id, fence: String(this.#fence), ready, reason: ready ? null : "Away" };
    return this.#session.api.mutate("reportWorkerReadiness", input);
  }

  /** Resolves to the run's delegation as it is afterwards, with `FATE`. */
  async settle(run, settlement) {
    this.#settling = run;
    try {
      const selection = { fields: `run { delegation { ${FATE} } }` };
      const payload = await this.#session.api.mutate("settleRun", { id: run.id, ...settlement }, selection);
      this.#settled.add(run.id);
      if (this.deciding) this.#fleeting.add(run.id);
      return payload.run.delegation;
    } catch (error) {
      if (["UNAVAILABLE", "INTERNAL"].includes(error.code)) this.#doubted.add(run.id);
      throw error;
    } finally {
      this.#settling = null;
    }
  }

  /** Reports the person away, and hands back all that they hold. It needs no open session. */
  async leave() {
    const { api, viewer } = this.#session;
    this.answers.close();
    const read = async () => (await api.query(HOLDINGS, { id: viewer.workerId })).worker;
    // With the fence at hand, the report is on its way before the person can close the tab.
    const { readiness } = this.worker ?? (await read());
    if (readiness.fence !== null) await this.report(false, readiness);
    const handBack = ({ id }) =>
      api.mutate("settleRun", { id, ...HAND_BACK }).catch((error) => {
        if (error.code !== "ENDED") throw error;
      });
    let runs;
    do {
      ({ runs } = await read());
      await Promise.all(runs.map(handBack));
    } while (runs.length === PAGE_AND_ONE);
  }

  /** Called at each drawing, since a run may come and go between two heartbeats. */
  noteRuns() {
    const isNew = ({ id }) => !this.#held.some((run) => run.id === id);
    this.#held.push(...this.runs.filter(isNew));
  }

  #tellOfLosses() {
    this.noteRuns();
    const isLost = ({ id }) => !this.#settled.has(id) && !this.runs.some((run) => run.id === id);
    const lost = this.#held.filter(isLost);
    this.#held = this.runs;
    return lost.map(async (run) => {
      const work = workOf(run.delegation);
      if (this.#doubted.has(run.id))
        return this.answers.change(work, { note: "The gateway did not say whether what you sent arrived." });
      const found = await this.#session.api.query(FATE_OF, { id: run.delegation.id }).catch(() => null);
      const isTakenAgain = this.runs.some(({ delegation }) => delegation.id === run.delegation.id);
      if (isTakenAgain) return;
      const note = whyLost(run, found?.delegation);
      this.answers.change(work, { note });
      this.#session.actions.warn([said(work.title), ` is no longer yours. ${note}`]);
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
