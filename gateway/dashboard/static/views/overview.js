import { hrefOf } from "../address.js";
import { h } from "../dom.js";
import { count, label, number, percent } from "../format.js";
import { card, empty, heading, loaded, meter, toneOf } from "../parts/basics.js";
import { changeFields, changeList } from "../parts/changes.js";
import { link } from "../parts/links.js";
import { SERIES, chart, countOf } from "./chart.js";
import { liveQueues, queueTable } from "./queues.js";
import { failingWebhooks } from "./webhooks.js";
import { noWorkers } from "./workers.js";

const QUEUES_SHOWN = 4;
const LATEST = `subscription { live { recentChanges(first: 8) { ${changeFields()} } } }`;

function tile(totals, name) {
  const many = countOf(totals, name);
  return h(
    `a.card.tile.${toneOf(name)}`,
    { href: hrefOf("workers", null, { eligibility: name }) },
    h("span.legend", label(name)),
    h("strong", number(many)),
    h("span.muted", `${percent(many, totals.total)} of the fleet`),
  );
}

function kinds(totals) {
  const most = Math.max(...totals.kinds.map((each) => each.count));
  const row = (each) =>
    h(
      "li",
      link(hrefOf("workers", null, { kind: each.kind }), label(each.kind)),
      h("strong", number(each.count)),
      meter(each.count, most, "accent"),
    );
  return h("ul.bars", totals.kinds.map(row));
}

function waitingWork(session) {
  const { queues, workersOf } = liveQueues(session, { first: QUEUES_SHOWN + 1 });
  const show = ({ taskQueues }) =>
    taskQueues.length
      ? [
          queueTable(taskQueues.slice(0, QUEUES_SHOWN), workersOf),
          taskQueues.length > QUEUES_SHOWN &&
            h("p", "These have waited longest. ", link(hrefOf("queues"), "All queues")),
        ]
      : empty("No task is waiting");
  return card("Waiting work", loaded(queues, show));
}

function latestChanges(session) {
  const show = ({ recentChanges }) =>
    recentChanges.length
      ? [changeList(recentChanges), link(hrefOf("feed"), "All changes")]
      : empty("The log has no changes");
  return card("Latest changes", loaded(session.live(LATEST), show));
}

export function overviewView(session) {
  const { totals } = session.census;
  const [waiting, latest] = [waitingWork(session), latestChanges(session)];
  const fleet = () =>
    totals.total
      ? [
          h(
            "div.tiles",
            SERIES.map((name) => tile(totals, name)),
          ),
          waiting,
          h(
            "div.columns",
            h("div.stack", card("Eligibility over time", chart(session)), latest),
            card("Workers by kind", kinds(totals)),
          ),
        ]
      : [card(null, noWorkers()), waiting, latest];
  const summary = totals && [
    `${number(totals.canBid)} of ${count(totals.total, "worker")} can take work now. `,
    totals.canBid < totals.total &&
      link(hrefOf("workers", null, { eligibility: "CANNOT_BID" }), "See who cannot"),
  ];
  return [heading("Overview", summary), failingWebhooks(session), loaded(session.census.live, fleet)];
}
