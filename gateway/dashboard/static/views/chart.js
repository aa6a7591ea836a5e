// Workers by eligibility, over the last minutes.

import { h } from "../dom.js";
import { clock, label, number } from "../format.js";
import { toneOf } from "../parts/basics.js";
import { REASONS } from "../words.js";

export const SERIES = ["CAN_BID", ...REASONS.toReversed()];
const TOTALS = `subscription {
  live(intervalMs: 1000) { workerStats { total canBid refusals { reason count } kinds { kind count } } }
}`;
const LONGEST_SPAN_MS = 300_000;
const SHORTEST_SPAN_MS = 10_000;
// More than two beats apart, so at least one was missed.
const GAP_MS = 5000;

export const countOf = (totals, name) =>
  name === "CAN_BID" ? totals.canBid : (totals.refusals.find(({ reason }) => reason === name)?.count ?? 0);

/** The fleet's totals, and samples of them. Both go on behind the other views. */
export class Census {
  samples = [];

  constructor(session) {
    this.live = session.lasting(TOTALS).ask();
  }

  get totals() {
    return this.live.data?.workerStats;
  }

  beat() {
    const at = Date.now();
    this.samples = this.samples.filter((sample) => at - sample.at < LONGEST_SPAN_MS);
    if (this.totals) this.samples.push({ at, totals: this.totals });
  }
}

function unbrokenStretches(samples) {
  const stretches = [];
  samples.forEach((sample, index) => {
    if (index === 0 || sample.at - samples[index - 1].at > GAP_MS) stretches.push([]);
    stretches.at(-1).push(sample);
  });
  return stretches;
}

/** Stacked areas, on a canvas of 100 by 100 that is stretched to fit. */
export function chart({ census: { samples, totals }, trouble }) {
  const end = Date.now();
  const known = trouble ? samples : [...samples, { at: end, totals }];
  const start = Math.min(Math.max(known[0]?.at ?? end, end - LONGEST_SPAN_MS), end - SHORTEST_SPAN_MS);
  const most = Math.max(...known.map((sample) => sample.totals.total), 1);
  const edge = (stretch, layers) =>
    stretch.map((sample) => {
      const height = SERIES.slice(0, layers).reduce((sum, name) => sum + countOf(sample.totals, name), 0);
      return `${(100 * (sample.at - start)) / (end - start)},${100 - (100 * height) / most}`;
    });
  const stretches = unbrokenStretches(known);
  const areas = SERIES.map((name, layer) => {
    const outline = (stretch) =>
      `M${[...edge(stretch, layer + 1), ...edge(stretch, layer).reverse()].join("L")}Z`;
    return h(`path.${toneOf(name)}`, { d: stretches.map(outline).join("") }, h("title", label(name)));
  });
  const picture = {
    viewBox: "0 0 100 100",
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": "Workers by eligibility, over time",
  };
  const ticks = (values, show) => values.map((value) => h("span", show(value)));
  return [
    h(
      "div.chart",
      h("div.scale", ticks([most, 0], number)),
      h("svg", picture, areas),
      h("div.span", ticks([start, (start + end) / 2, end], clock)),
    ),
    h(
      "p.small.muted",
      "The last five minutes at most. It is blank where this page was not open, or not live.",
    ),
  ];
}
