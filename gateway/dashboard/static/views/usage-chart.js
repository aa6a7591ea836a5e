// Usage by day: stacked bars, and the same figures as a table.

import { h } from "../dom.js";
import { empty, said } from "../parts/basics.js";
import { table } from "../parts/tables.js";
import { dayText } from "./usage-periods.js";

// Up to so many days, each bar has its own date below it.
const MOST_DATES = 7;
// An outline would hide a narrower bar.
const MOST_OUTLINED = 31;
const GAP = 0.14;

const amountOf = (band, day) => band.amounts.get(day) ?? 0n;
const heightOf = (bands, day) => bands.reduce((sum, band) => sum + amountOf(band, day), 0n);

export const legendEntry = ({ name, tone }) => h(tone ? `span.legend.${tone}` : "span", said(name));

/** Each day is one unit wide, and the tallest bar 100 high. The canvas is stretched to fit. */
export function barChart(days, bands, { title, show }) {
  const most = days.map((day) => heightOf(bands, day)).reduce((one, other) => (one > other ? one : other));
  if (!most) return empty(`No run of this period has any ${title.toLowerCase()}`);
  const level = (day, layers) => 100 - (100 * Number(heightOf(bands.slice(0, layers), day))) / Number(most);
  const bar = (day, place) =>
    bands.map((band, layer) => {
      const [left, right] = [place + GAP, place + 1 - GAP];
      const d = `M${left},${level(day, layer)}H${right}V${level(day, layer + 1)}H${left}Z`;
      const amount = amountOf(band, day);
      const hint = h("title", `${dayText(day)}, ${band.name}: ${show(amount)}`);
      return amount > 0n && h(`path.${band.tone}`, { d }, hint);
    });
  const picture = {
    viewBox: `0 0 ${days.length} 100`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": `${title} by day, as bars. The table of days has the same figures.`,
  };
  const hasEveryDate = days.length <= MOST_DATES;
  const dates = (hasEveryDate ? days : [days[0], days.at(-1)]).map((day) => h("span", dayText(day)));
  return [
    h(
      days.length > MOST_OUTLINED ? "div.chart.by-day.dense" : "div.chart.by-day",
      h("div.scale", h("span", show(most)), h("span", "0")),
      h("svg", picture, days.map(bar)),
      h(hasEveryDate ? "div.span.each" : "div.span", dates),
    ),
    h("ul.inline.key", { "aria-label": "Legend" }, bands.map((band) => h("li", legendEntry(band)))),
  ];
}

export function dayTable(days, bands, { show }) {
  // The spaces keep each heading a key of its own, and in its place, even if it is "Total" or "17".
  const ofBands = bands.map((band, place) => [
    band.name + " ".repeat(place + 1),
    ({ id }) => show(amountOf(band, id)),
  ]);
  const columns = {
    Day: ({ id }) => h("time", dayText(id, { weekday: "short" })),
    ...(bands.length > 1 && Object.fromEntries(ofBands)),
    Total: ({ id }) => h("strong", show(heightOf(bands, id))),
  };
  return h("div.figures", table(days.map((id) => ({ id })), columns));
}
