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
  id displayName readinessTtlSeconds lastSeenAt ${STANDING} readiness { fence }
  runs(first: ${PAGE_AND_ONE}) {
    id abortRequested claim { expiresAt } messages { id sequence kind body }
    delegation { id task { id title body deadline } }
  }
} } }`;
const ENDING = "query ($id: ID!) { task(id: $id) { endReason } }";
const RENEWAL_MS = 20_000;

export const titleOfRun = ({ delegation }) =>
  delegation.task ? titleOf(delegation.task) : shortId(delegation.id);

export async function settle(session, run, settlement) {
  // Noted first, as the run may leave the page before the answer comes.
  session.settledRuns.add(run.id);
  try {
    await session.api.mutate("settleRun", { id: run.id, ...settlement });
  } catch (error) {
    if (error.code !== "UNAVAILABLE") session.settledRuns.delete(run.id);
    throw error;
  }
}

async function tellOfLoss(session, run) {
  const { task } = run.delegation;
  const found = task && (await session.api.query(ENDING, { id: task.id }).catch(() => null));
  const endReason = found?.task?.endReason;
  const why = endReason
    ? whyEnded(endReason)
    : "It was stopped, ran out of time, or was handed back elsewhere.";
  session.actions.warn([said(titleOfRun(run)), ` is no longer yours. ${why}`]);
}

export function report(session, ready) {
  const { id, readiness } = session.desk.data.worker;
  session.reportedAt = Date.now();
  // The clock keeps this above a report that the page has not been shown yet.
  const fence = [BigInt(readiness.fence ?? 0) + 1n, BigInt(Date.now())].reduce((one, other) =>
    one > other ? one : other,
  );
  return session.api.mutate("reportWorkerReadiness", {
    id,
    fence: String(fence),
    ready,
    reason: ready ? null : "Away",
  });
}

/** Gives the session its `desk`. A renewal that fails is made again later, and the page shows what has lapsed. */
export function keepDesk(session) {
  session.desk = session.lasting(DESK).ask({ id: session.viewer.workerId });
  session.reportedAt = 0;
  session.settledRuns = new Set();
  let held = [];
  let renewedAt = 0;
  session.onBeat = () => {
    const worker = session.desk.data?.worker;
    if (!worker) return;
    const now = Date.now();
    const lost = held.filter(
      ({ id }) => !session.settledRuns.has(id) && !worker.runs.some((run) => run.id === id),
    );
    held = worker.runs;
    const calls = lost.map((run) => tellOfLoss(session, run));
    if (now - renewedAt > RENEWAL_MS) {
      renewedAt = now;
      calls.push(
        ...worker.runs.map(({ id }) =>
          session.api.mutate("continueRun", { id, key: newKey(), takeMessages: false }),
        ),
      );
    }
    const isHeartbeatDue =
      worker.readinessTtlSeconds && now - session.reportedAt > (1000 * worker.readinessTtlSeconds) / 3;
    if (isHeartbeatDue && worker.readiness.ready) calls.push(report(session, true));
    Promise.allSettled(calls);
  };
}
