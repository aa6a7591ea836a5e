import { h } from "../dom.js";
import { count, duration, number } from "../format.js";
import { badge, card, empty, heading, inline, loaded, meter, muted, said, when } from "../parts/basics.js";
import { poolLink } from "../parts/links.js";
import { whyNoMachine } from "../words.js";

export const POOL_SUMMARY = `
  name driver state min max warm slotsPerMachine refusing driverError
  machines { state activeLeases tunnels { name error } }
  waiting: queue(first: 1) { totalCount }
  spend { workerSeconds workerSecondsToday maxWorkerSeconds dailyWorkerSeconds maxConcurrentWorkers capReachedAt }`;
const POOLS = `subscription { live { pools { ${POOL_SUMMARY} } } }`;

function gauge(title, used, cap, show = number) {
  const tone = used >= 0.8 * cap ? "warn" : "accent";
  return h(
    "div.gauge",
    muted(title),
    h(
      "div",
      h("strong", show(used)),
      cap !== undefined && [" ", muted(cap === null ? "with no cap" : `of ${show(cap)}`)],
    ),
    cap != null && meter(used, cap, tone),
  );
}

function gauges({ machines, max, slotsPerMachine, waiting, spend }) {
  const most = Math.min(max, spend.maxConcurrentWorkers ?? max);
  const inUse = machines.reduce((sum, machine) => sum + machine.activeLeases, 0);
  return h(
    "div.gauges",
    gauge("Machines", machines.filter(({ state }) => state !== "DESTROYING").length, most),
    gauge("Slots in use", inUse, most * slotsPerMachine),
    gauge("In the queue", waiting.totalCount),
    gauge("Spend today", spend.workerSecondsToday, spend.dailyWorkerSeconds, duration),
    gauge("Spend in all", spend.workerSeconds, spend.maxWorkerSeconds, duration),
  );
}

const failedTunnels = (machines) => machines.flatMap(({ tunnels }) => tunnels.filter(({ error }) => error));

export function poolBadge({ state, refusing, driverError, machines }) {
  if (state !== "RUNNING") return badge(state);
  if (refusing) return badge("REFUSING");
  return badge(driverError || failedTunnels(machines).length ? "DEGRADED" : state);
}

/** The API has one reason for all three caps, and one for a drain and a removal. */
export function whyRefusing({ state, refusing, spend }) {
  if (refusing === "POOL_DISABLED" && state === "DRAINING") return "it is draining";
  if (refusing !== "SPEND_CAP") return whyNoMachine(refusing);
  if (spend.workerSeconds >= (spend.maxWorkerSeconds ?? Infinity))
    return "it has spent all that max_worker_seconds allows";
  if (spend.workerSecondsToday >= (spend.dailyWorkerSeconds ?? Infinity))
    return "it has spent all that daily_worker_seconds allows, until midnight UTC";
  if (spend.maxConcurrentWorkers === null) return whyNoMachine(refusing);
  return `it is full, and max_concurrent_workers caps it at ${count(spend.maxConcurrentWorkers, "machine")}`;
}

export const poolSettings = ({ driver, min, warm }) => `${driver} driver · min ${min} · warm ${warm}`;

export function poolHealth(pool) {
  const { refusing, driverError, machines, spend } = pool;
  const problems = [
    refusing && `It refuses new leases: ${whyRefusing(pool)}.`,
    said(driverError),
    ...[...Map.groupBy(failedTunnels(machines), ({ name }) => name)].map(
      ([name, failed]) => `The tunnel ${name} is down on ${count(failed.length, "machine")}.`,
    ),
  ].filter(Boolean);
  const isAhead = refusing !== "SPEND_CAP" && new Date(spend.capReachedAt) > Date.now();
  return [
    problems.length > 0 &&
      h(
        "div.alert.bad",
        problems.map((problem) => h("p", problem)),
      ),
    gauges(pool),
    isAhead && h("p.muted", "At this rate, a cap is reached on ", when(spend.capReachedAt), "."),
  ];
}

const poolCard = (pool) =>
  h(
    "section.card",
    { "data-key": pool.name },
    h("header", inline(h("h2", poolLink(pool)), poolBadge(pool), muted(poolSettings(pool)))),
    poolHealth(pool),
  );

export function poolsView(session) {
  const list = ({ pools }) =>
    pools.length
      ? pools.map(poolCard)
      : card(null, empty("No pools", "Declare one for this tenant in the gateway's settings."));
  return [
    heading("Pools", "Open one for its machines, its holders and its queue."),
    loaded(session.live(POOLS), list),
  ];
}
