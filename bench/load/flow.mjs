// Flow control. bench/flow.py seeds one queue with many fairness keys, or with throttled tasks.
import { randomUUID } from "node:crypto";

import { Meter } from "./meter.mjs";
import { check, measureRequests, sendReport } from "./requests.mjs";
import { BEGIN, settle, submit } from "./tasks.mjs";
import { httpClient } from "./wire.mjs";

const REGISTER = "mutation($input:RegisterWorkerInput!){registerWorker(input:$input){worker{id} error{code}}}";
const PUT = "mutation($input:PutThrottleInput!){putThrottle(input:$input){throttle{id} error{code}}}";
const WINDOWS = 10;

// The worker has one capability, named as it is.
async function enlist(ask, slots, id) {
  const input = {
    id,
    kind: "SERVICE_ACCOUNT",
    subject: { kind: "EXTERNAL_SYSTEM", ref: id },
    maxConcurrent: slots,
    capabilities: [{ ref: id, hash: "1" }],
  };
  const { registerWorker } = await ask(REGISTER, { input });
  check(registerWorker.worker, registerWorker);
  await sendReport(ask, { id, fence: String(Date.now()), ready: true });
}

async function take(ask, workerId, waitMs) {
  const { beginRun } = await ask(BEGIN, { input: { key: randomUUID(), workerId, waitMs } });
  check(beginRun.run, beginRun);
  return beginRun.run.id;
}

function termsOf(job, key) {
  if (!job.keys) return {};
  return { fairnessKey: key, throttles: job.are_throttled ? [{ name: job.throttle, key }] : [] };
}

export const flow = {
  // Each turn adds a task with a key of its own and does one, so the backlog keeps its size.
  async flow(job) {
    await enlist(httpClient(job), job.clients, job.capability);
    return measureRequests(job, async (_job, ask) => {
      await submit(ask, { capabilities: [job.capability] }, 0, termsOf(job, randomUUID()));
      await settle(ask, await take(ask, job.capability, 0));
    });
  },

  // The first window's runs all begin at once, so they are not counted.
  async rate(job) {
    const [name, ask] = [randomUUID(), httpClient(job)];
    const { putThrottle } = await ask(PUT, { input: { name, rate: { count: job.per_second, perSeconds: 1 } } });
    check(putThrottle.throttle, putThrottle);
    await enlist(ask, job.clients, name);
    let left = job.per_second * (1 + Math.ceil((WINDOWS * job.seconds) / 1.5));
    for (let number = 0; number < left; number += 1) {
      await submit(ask, { capabilities: [name] }, 0, { throttles: [{ name }] });
    }
    const [meter, starts] = [new Meter(job.pid), []];
    async function work(own) {
      while (left > 0) {
        left -= 1;
        const run = await take(own, name, 30_000);
        starts.push(performance.now());
        meter.operations += 1;
        await settle(own, run);
      }
    }
    await Promise.all(Array.from({ length: job.clients }, () => work(httpClient(job))));
    const seconds = (starts.at(-1) - starts[job.per_second - 1]) / 1000;
    const { cpu_us, memory_mib, load_share } = meter.read();
    return { rate: (starts.length - job.per_second) / seconds, cpu_us, memory_mib, load_share };
  },
};
