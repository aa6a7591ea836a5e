// Tasks. bench/backlog.py seeds a queue for each rack of workers, from rack 1 on.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { Meter } from "./meter.mjs";
import { check, flip, measureRequests, sendReport, workerId } from "./requests.mjs";
import { httpClient } from "./wire.mjs";

const SUBMIT = "mutation($input:SubmitTaskInput!){submitTask(input:$input){task{id} error{code}}}";
export const BEGIN =
  "mutation($input:BeginRunInput!){beginRun(input:$input){run{id messages{body}} error{code}}}";
const SETTLE = "mutation($input:SettleRunInput!){settleRun(input:$input){run{outcome} error{code}}}";
const IDLE_WORKER = 3;
const PARKING_MS = 20;

export async function makeReady(job, ask, number) {
  const report = flip(job, number);
  await sendReport(ask, report.ready ? report : flip(job, number));
}

export async function submit(ask, selector, body, more) {
  const { submitTask } = await ask(SUBMIT, { input: { key: randomUUID(), selector, body, ...more } });
  check(submitTask.task, submitTask);
}

export async function begin(ask, number, waitMs, body) {
  const { beginRun } = await ask(BEGIN, { input: { key: randomUUID(), workerId: workerId(number), waitMs } });
  check(beginRun.run?.messages[0].body === body, beginRun);
  return beginRun.run.id;
}

export async function settle(ask, id, outcome = "COMPLETED") {
  const { settleRun } = await ask(SETTLE, { input: { id, outcome } });
  check(settleRun.run?.outcome === outcome, settleRun);
}

export const tasks = {
  // Each turn adds a task to a queue and does the one at its front, so the backlog keeps its size.
  async take(job) {
    const racks = Array.from({ length: job.queues }, (_, index) => index + 1);
    const unready = [...racks];
    const prepare = async (ask) => {
      while (unready.length) await makeReady(job, ask, unready.pop() * job.rack_size);
    };
    await Promise.all(Array.from({ length: job.clients }, () => prepare(httpClient(job))));
    return measureRequests(job, async (_job, ask) => {
      const rack = racks[Math.floor(Math.random() * racks.length)];
      await submit(ask, { labels: [{ key: "rack", values: [`${rack}`] }] }, rack);
      await settle(ask, await begin(ask, rack * job.rack_size, 0, rack));
    });
  },

  // From sending a task to a waiting worker's having it.
  async handover(job) {
    const [submitter, worker] = [httpClient(job), httpClient(job)];
    await makeReady(job, worker, IDLE_WORKER);
    async function handOverFor(seconds) {
      const meter = new Meter(job.pid);
      do {
        const polling = begin(worker, IDLE_WORKER, 10_000, 0);
        await sleep(PARKING_MS);
        const sentAt = performance.now();
        const submitting = submit(submitter, { ids: [workerId(IDLE_WORKER)] }, 0);
        const run = await polling;
        meter.recordSince(sentAt);
        meter.operations += 1;
        await Promise.all([submitting, settle(worker, run)]);
      } while (meter.seconds < seconds);
      return meter.read();
    }
    await handOverFor(job.warm_up);
    return handOverFor(job.seconds);
  },
};
