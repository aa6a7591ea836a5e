// The row `jobs`: producers submit every job, and then slots do them all.
// phases.py does the same in Python.
import { Meter } from "./meter.mjs";
import { check } from "./requests.mjs";

const WARM_UP_SHARE = 0.1;

// The queue has `submit(number, producer)`, which resolves once that job is durable;
// `drain(count, perform)`, which resolves once every end is; and `isFinished(count)`, which asks its own records.
export async function measurePhases(job, queue) {
  async function runBoth(count) {
    const timesDone = new Array(count).fill(0);
    const meter = new Meter(job.pid);
    let next = 0;
    async function produce(_, producer) {
      while (next < count) {
        const sentAt = performance.now();
        await queue.submit(next++, producer);
        meter.recordSince(sentAt);
      }
    }
    await Promise.all(Array.from({ length: job.clients }, produce));
    const submitting = meter.seconds;
    await queue.drain(count, (number) => (timesDone[number] += 1));
    const working = meter.seconds - submitting;
    meter.operations = count;
    const figures = { ...meter.read(), submit_rate: count / submitting, work_rate: count / working };
    check(timesDone.length === count && timesDone.every((times) => times === 1), "a job was not done exactly once");
    check(await queue.isFinished(count), "a job is not recorded as finished");
    return figures;
  }
  await runBoth(Math.ceil(job.jobs * WARM_UP_SHARE));
  return runBoth(job.jobs);
}
