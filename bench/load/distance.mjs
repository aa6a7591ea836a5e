// Prints how many tasks a second one tenant's clients submit, take and settle, spread over some gateways.
import { randomUUID } from "node:crypto";
import { json } from "node:stream/consumers";

import { check } from "./requests.mjs";
import { BEGIN, settle, submit } from "./tasks.mjs";
import { httpClient } from "./wire.mjs";

const ENROL = `mutation {
  registerWorker(input: {id: "w", kind: QUEUE, subject: {kind: EXTERNAL_SYSTEM, ref: "w"}}) { error { code } }
  reportWorkerReadiness(input: {id: "w", fence: 1, ready: true}) { error { code } }
}`;

const job = await json(process.stdin);
const clients = Array.from({ length: job.clients }, (_, number) =>
  httpClient({ token: job.token, port: job.ports[number % job.ports.length] }),
);

async function rateOver(seconds) {
  const began = performance.now();
  let done = 0;
  const work = async (ask) => {
    while (performance.now() - began < 1000 * seconds) {
      await submit(ask, { ids: ["w"] }, 0);
      const { beginRun } = await ask(BEGIN, { input: { key: randomUUID(), workerId: "w" } });
      check(beginRun.run, beginRun);
      await settle(ask, beginRun.run.id);
      done += 1;
    }
  };
  await Promise.all(clients.map(work));
  return (1000 * done) / (performance.now() - began);
}

await clients[0](ENROL, {});
await rateOver(job.warm_up);
console.log(await rateOver(job.seconds));
process.exit();
