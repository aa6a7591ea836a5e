// Adds up the rows of a report. Every amount is a BigInt, so no sum is rounded.

import { duration, number } from "../format.js";

const MILLION = 1_000_000n;
const TONES = ["info", "warn", "good", "odd", "bad"];
const POINT = (1.5).toLocaleString().slice(1, -1);

/** From one unit up, it is rounded to hundredths. */
function money(exact) {
  const micros = exact < MILLION ? exact : ((exact + 5000n) / 10_000n) * 10_000n;
  const fraction = String(micros % MILLION).padStart(6, "0");
  return `${number(micros / MILLION)}${POINT}${fraction.replace(/0{1,4}$/, "")}`;
}

const microseconds = (seconds) => BigInt(Math.round(seconds * 1e6));
const time = (micros) => (micros > 0n && micros < MILLION ? "under 1 s" : duration(Number(micros / MILLION)));

export const MEASURES = {
  cost: { title: "Cost", of: (row) => BigInt(row.usage.costMicros), show: money },
  tokens: { title: "Tokens", of: (row) => BigInt(row.usage.tokens), show: number },
  calls: { title: "Tool calls", of: (row) => BigInt(row.usage.toolCalls), show: number },
  runs: { title: "Runs", of: (row) => BigInt(row.runs), show: number },
  time: { title: "Run time", of: (row) => microseconds(row.runSeconds), show: time },
  machine: { title: "Machine time", of: (row) => microseconds(row.machineSeconds), show: time },
};

const sumOf = (rows, measure) => rows.reduce((sum, row) => sum + measure.of(row), 0n);

const totalsOf = (rows) =>
  Object.fromEntries(Object.entries(MEASURES).map(([name, measure]) => [name, sumOf(rows, measure)]));

const groupOf = ({ workerId, definition, settlementAccountRef, pool, labels }) =>
  JSON.stringify([workerId, definition, settlementAccountRef, pool, labels]);

/** A band of the chart: its rows' amounts, by day. */
function band(rows, measure, name, tone) {
  const days = Map.groupBy(rows, ({ day }) => Date.parse(day));
  return { name, tone, amounts: new Map([...days].map(([day, of]) => [day, sumOf(of, measure)])) };
}

/**
 * The `groups`, the largest first, their `total`, and the `bands` of the chart: one for each of the largest
 * groups, and one for the rest. With `days`, the `rows` have no day, and the chart has one band.
 */
export function summarise({ rows, days, isGrouped }, measureName, nameOf) {
  const measure = MEASURES[measureName];
  const groups = [...Map.groupBy(rows, groupOf)]
    .map(([id, of]) => ({ id, name: nameOf(of[0]), rows: of, totals: totalsOf(of) }))
    .sort((one, other) => Number(other.totals[measureName] - one.totals[measureName]));
  const total = totalsOf(rows);
  if (days || !isGrouped) return { groups, total, bands: [band(days ?? rows, measure, "All", "info")] };

  groups.forEach((group, place) => (group.tone = TONES[place] ?? "plain"));
  const bands = groups.slice(0, TONES.length).map((each) => band(each.rows, measure, each.name, each.tone));
  const others = groups.slice(TONES.length);
  if (others.length) {
    const name = others.length === 1 ? others[0].name : `${number(others.length)} others`;
    const rest = others.flatMap((group) => group.rows);
    bands.push(band(rest, measure, name, "plain"));
  }
  return { groups, total, bands };
}
