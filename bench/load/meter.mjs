// Time, CPU and memory over one measurement. The server's share comes from Linux's /proc.
import { readFileSync } from "node:fs";
import { createHistogram } from "node:perf_hooks";

const MICROSECONDS_PER_TICK = 10_000;

function serverCpu(pid) {
  const fields = readFileSync(`/proc/${pid}/stat`, "latin1").split(") ").at(-1).split(" ");
  return (Number(fields[11]) + Number(fields[12])) * MICROSECONDS_PER_TICK;
}

export function residentKib(pid) {
  return Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "latin1"))[1]);
}

export class Meter {
  operations = 0;
  #latencies = createHistogram();
  #ownCpu = process.cpuUsage();
  #began = performance.now();

  constructor(pid) {
    this.pid = pid;
    this.serverCpu = serverCpu(pid);
  }

  get seconds() {
    return (performance.now() - this.#began) / 1000;
  }

  recordSince(sentAt) {
    this.#latencies.record(Math.ceil((performance.now() - sentAt) * 1000));
  }

  read() {
    if (!this.operations) throw new Error("Nothing was answered in time.");
    const { seconds } = this;
    const { user, system } = process.cpuUsage(this.#ownCpu);
    return {
      rate: this.operations / seconds,
      p50_ms: this.#latencies.percentile(50) / 1000,
      p99_ms: this.#latencies.percentile(99) / 1000,
      cpu_us: (serverCpu(this.pid) - this.serverCpu) / this.operations,
      memory_mib: residentKib(this.pid) / 1024,
      load_share: (user + system) / 1e6 / seconds,
    };
  }
}
