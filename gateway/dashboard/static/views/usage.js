// What the runs of a period cost. A report may read millions of runs, so it is not live.

import { h } from "../dom.js";
import { clock } from "../format.js";
import { alert, card, empty, heading, loaded } from "../parts/basics.js";
import { button, choice, select } from "../parts/controls.js";
import { Pager, table } from "../parts/tables.js";
import { barChart, dayTable, legendEntry } from "./usage-chart.js";
import { DAY_MS, PERIODS, dayText, daysOf, isoDay, periodOf } from "./usage-periods.js";
import { MEASURES, summarise } from "./usage-totals.js";

const ROWS = `rows {
  day workerId definition { definitionId version } settlementAccountRef pool labels { value }
  runs runSeconds machineSeconds usage { tokens toolCalls costMicros }
}`;
const VARIABLES = "($from: DateTime!, $to: DateTime!, $groupBy: [UsageGroup!]!, $labelKeys: [String!]!)";
const PERIOD = "from: $from, to: $to";
const REPORT = `usage(${PERIOD}, groupBy: $groupBy, labelKeys: $labelKeys) { completeFrom ${ROWS} }`;
const TOGETHER = `query ${VARIABLES} { ${REPORT} }`;
const APART = `query ${VARIABLES} { ${REPORT} byDay: usage(${PERIOD}, groupBy: [DAY]) { ${ROWS} } }`;

const pinText = (pin) => pin && `${pin.definitionId} ${pin.version}`;
const GROUPS = {
  worker: { name: "WORKER", title: "Worker", of: (row) => row.workerId },
  version: { name: "DEFINITION", title: "Agent version", of: (row) => pinText(row.definition) },
  account: { name: "SETTLEMENT_ACCOUNT", title: "Account", of: (row) => row.settlementAccountRef },
  pool: { name: "POOL", title: "Pool", of: (row) => row.pool },
};
const GROUP_CHOICES = {
  "": "Nothing",
  ...Object.fromEntries(Object.entries(GROUPS).map(([name, { title }]) => [name, title])),
};
const MEASURE_CHOICES = Object.fromEntries(
  Object.entries(MEASURES).map(([name, { title }]) => [name === "cost" ? "" : name, title]),
);

const known = (names, name) => (Object.hasOwn(names, name) ? name : null);

/** What the rows are grouped by, besides the day. */
function groupsOf(address) {
  const [group, key] = [GROUPS[known(GROUPS, address.get("by"))], address.get("label")];
  return [key && { key, of: (row) => row.labels[0]?.value }, group].filter(Boolean);
}

function ask(session, { from, to }, groups) {
  const variables = {
    from: new Date(from).toISOString(),
    to: new Date(to).toISOString(),
    groupBy: groups.flatMap(({ name }) => name ?? []),
    labelKeys: groups.flatMap(({ key }) => key ?? []),
  };
  const together = session.once(TOGETHER, { ...variables, groupBy: ["DAY", ...variables.groupBy] });
  // A row for each group on each day may be too many, where a row for each group is not.
  return together.error?.code === "LIMIT_EXCEEDED" ? session.once(APART, variables) : together;
}

/** The page is drawn every second, and a report is added up only once. */
function summaryOf({ scratch }, data, groups, measure) {
  if (scratch.usage?.data !== data || scratch.usage.measure !== measure) {
    const report = { rows: data.usage.rows, days: data.byDay?.rows, isGrouped: groups.length > 0 };
    const nameOf = (row) => groups.map(({ of }) => (of(row) ?? "(none)") || '""').join(" · ");
    scratch.usage = { data, measure, summary: summarise(report, measure, nameOf) };
  }
  return scratch.usage.summary;
}

const field = (title, control) => h("label.field", { "data-key": title }, title, control);

/** A text box that applies only on Enter or blur, so that half-typed text costs no report. */
function entry({ scratch }, address, name, attributes) {
  const typing = (scratch.typing ??= {});
  const enter = ({ target }) => {
    delete typing[name];
    address.filter({ [name]: target.value.trim() });
  };
  const oninput = ({ target }) => (typing[name] = target.value);
  return h("input", { ...attributes, value: typing[name] ?? address.get(name), oninput, onchange: enter });
}

/** "Between dates" starts from the period that is shown. */
function periodChoice(address, { from, to, problem }) {
  const onchange = ({ target }) => {
    const hasDates = target.value === "dates" && !problem;
    const [first, last] = hasDates ? [from, to - DAY_MS].map(isoDay) : [];
    address.filter({ period: target.value, first, last });
  };
  return select({ "aria-label": "Period", value: address.get("period"), onchange }, PERIODS);
}

function controls(session, address, period) {
  const day = (name) => entry(session, address, name, { type: "date" });
  const label = entry(session, address, "label", { placeholder: "Such as customer", autocomplete: "off" });
  return h(
    "div.further-filters.report",
    field("Period", periodChoice(address, period)),
    address.get("period") === "dates" && [field("First day", day("first")), field("Last day", day("last"))],
    field("Group by", choice(address, "by", "Group by", GROUP_CHOICES)),
    field("And by the label", label),
    field("Chart", choice(address, "measure", "Chart", MEASURE_CHOICES)),
  );
}

function groupTable(address, summary) {
  const amounts = Object.entries(MEASURES).map(([name, { title, show }]) => [
    title,
    ({ totals }) => show(totals[name]),
  ]);
  const columns = { Group: legendEntry, ...Object.fromEntries(amounts) };
  return new Pager(address).whole(summary.groups, (page) => h("div.figures", table(page, columns)));
}

const tiles = (total) =>
  h(
    "div.totals",
    Object.entries(MEASURES).map(([name, { title, show }]) =>
      h("div.card.tile", h("span.muted", title), h("strong", show(total[name]))),
    ),
  );

function pruningNote(completeFrom) {
  const instant = `${dayText(completeFrom, { year: "numeric" })}, ${completeFrom.slice(11, 16)} UTC`;
  return h(
    "div.alert.warn",
    { role: "note" },
    `These totals may be too low: runs that ended before ${instant} may have been pruned. `,
    "The gateway's setting retention_days says how long they are kept.",
  );
}

function results(session, address, period, groups, data) {
  const measure = known(MEASURES, address.get("measure")) ?? "cost";
  const summary = summaryOf(session, data, groups, measure);
  const figures = [daysOf(period), summary.bands, MEASURES[measure]];
  const { completeFrom } = data.usage;
  return [
    Date.parse(completeFrom) > period.from && pruningNote(completeFrom),
    summary.groups.length === 0
      ? card(null, empty("No run ended in this period"))
      : [
          tiles(summary.total),
          card(
            `${MEASURES[measure].title} by day`,
            barChart(...figures),
            data.byDay && h("p.small.muted", "There are too many groups to split each day between them."),
            h("details", h("summary", "Table of days"), dayTable(...figures)),
          ),
          groups.length > 0 && card("Groups", groupTable(address, summary)),
        ],
  ];
}

export function usageView(session, address) {
  const [period, groups] = [periodOf(address), groupsOf(address)];
  if (period.problem) return [heading("Usage"), controls(session, address, period), alert(period.problem)];
  const report = ask(session, period, groups);
  const whose = session.may("MODERATE") ? "Runs" : "Runs of your own work";
  const [first, last] = [period.from, period.to - DAY_MS].map((day) => dayText(day, { year: "numeric" }));
  const summary = [
    `${whose} that ended from ${first} to ${last}, in UTC.`,
    !session.may("MODERATE") && " Everyone's needs the scope MODERATE.",
    report.data && ` Totalled at ${clock(report.answeredAt)}.`,
  ];
  const refresh = button("Refresh", () => report.isStale || report.refresh(), {
    "aria-disabled": report.isStale && "true",
  });
  return [
    heading("Usage", summary, refresh),
    controls(session, address, period),
    loaded(report, (data) => results(session, address, period, groups, data)),
  ];
}
