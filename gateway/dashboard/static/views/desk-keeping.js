// Keeps a person's runs, and their readiness, from lapsing for as long as the page is open.

import { newKey } from "../link/api.js";
import { PAGE_AND_ONE } from "../parts/tables.js";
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
const RENEWAL_MS = 20_000;

export function report(session, ready) {
  const { id, readiness } = session.desk.data.worker;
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
  let [renewedAt, reportedAt] = [0, 0];
  session.onBeat = () => {
    const worker = session.desk.data?.worker;
    if (!worker) return;
    const now = Date.now();
    const calls = [];
    if (now - renewedAt > RENEWAL_MS) {
      renewedAt = now;
      calls.push(
        ...worker.runs.map(({ id }) =>
          session.api.mutate("continueRun", { id, key: newKey(), takeMessages: false }),
        ),
      );
    }
    const isHeartbeatDue =
      worker.readinessTtlSeconds && now - reportedAt > (1000 * worker.readinessTtlSeconds) / 3;
    if (isHeartbeatDue && worker.readiness.ready && !session.actions.pending) {
      reportedAt = now;
      calls.push(report(session, true));
    }
    Promise.allSettled(calls);
  };
}
