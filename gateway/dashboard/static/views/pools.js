import { h } from "../dom.js";
import { duration, number } from "../format.js";
import { badge, card, empty, heading, inline, loaded, meter, muted, said, when } from "../parts/basics.js";
import { poolLink } from "../parts/links.js";
import { whyNoMachine } from "../words.js";

export const POOL_SUMMARY = `
  name driver state min max warm slotsPerMachine refusing driverError
  machines { state activeLeases }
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
      cap !== undefined && muted(cap === null ? " with no cap" : ` of ${show(cap)}`),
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

export function poolBadge({ state, refusing, driverError }) {
  if (state !== "RUNNING") return badge(state);
  if (refusing) return badge("REFUSING");
  return badge(driverError ? "DEGRADED" : state);
}

export const poolSettings = ({ driver, min, warm }) => `${driver} driver · min ${min} · warm ${warm}`;

export function poolHealth(pool) {
  const { refusing, driverError, spend } = pool;
  const isAhead = refusing !== "SPEND_CAP" && new Date(spend.capReachedAt) > Date.now();
  return [
    (refusing || driverError) &&
      h(
        "div.alert.bad",
        refusing && h("p", `It refuses new leases: ${whyNoMachine(refusing)}.`),
        driverError && h("p", said(driverError)),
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
