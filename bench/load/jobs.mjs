// Muster as a job queue: tasks, and one worker with a slot for each client.
import { randomUUID } from "node:crypto";

import { measurePhases } from "./phases.mjs";
import { check, sendReport } from "./requests.mjs";
import { submit } from "./tasks.mjs";
import { httpClient } from "./wire.mjs";

const WORKER = "jobs";
const CAPABILITY = "no-op";

const REGISTER = "mutation($input:RegisterWorkerInput!){registerWorker(input:$input){worker{id} error{code}}}";
const TAKE = "beginRun(input:$begin){run{id messages{body}} error{code}}";
const BEGIN = `mutation($begin:BeginRunInput!){${TAKE}}`;
// A mutation's fields run in order, so one request ends a run and takes the next.
const SETTLE_AND_BEGIN =
  "mutation($settle:SettleRunInput!,$begin:BeginRunInput!)" +
  `{settleRun(input:$settle){run{outcome} error{code}} ${TAKE}}`;
const STATES = "query($since:DateTime){taskStats(filter:{submittedAfter:$since}){states{state count}}}";

export async function enlist(ask, slots, id, capability = id) {
  const input = {
    id,
    kind: "SERVICE_ACCOUNT",
    subject: { kind: "EXTERNAL_SYSTEM", ref: id },
    maxConcurrent: slots,
    capabilities: [{ ref: capability, hash: "1" }],
  };
  const { registerWorker } = await ask(REGISTER, { input });
  check(registerWorker.worker, registerWorker);
  await sendReport(ask, { id, fence: String(Date.now()), ready: true });
}

// Settles the run, if there is one. Gives the next, or null.
async function nextRun(ask, run) {
  const begin = { key: randomUUID(), workerId: WORKER };
  const answer = await (run
    ? ask(SETTLE_AND_BEGIN, { settle: { id: run.id, outcome: "COMPLETED" }, begin })
    : ask(BEGIN, { begin }));
  check(!answer.beginRun.error && (!run || answer.settleRun.run?.outcome === "COMPLETED"), answer);
  return answer.beginRun.run;
}

export async function measureJobs(job) {
  const clients = Array.from({ length: job.clients }, () => httpClient(job));
  const since = new Date();
  await enlist(clients[0], job.clients, WORKER, CAPABILITY);
  let finished = 0;
  return measurePhases(job, {
    submit: (number, producer) => submit(clients[producer], { capabilities: [CAPABILITY] }, number),

    async drain(count, perform) {
      let taken = 0;
      async function fillSlot(ask) {
        for (let run = null; run || taken < count; ) {
          run = await nextRun(ask, run);
          if (!run) continue;
          taken += 1;
          perform(run.messages[0].body);
        }
      }
      await Promise.all(clients.map(fillSlot));
    },

    async isFinished(count) {
      finished += count;
      const { states } = (await clients[0](STATES, { since })).taskStats;
      const held = states.filter((each) => each.count);
      return held.length === 1 && held[0].state === "COMPLETED" && held[0].count === finished;
    },
  });
}
