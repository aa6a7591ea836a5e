import { h } from "../dom.js";
import { card, empty, heading, loaded } from "../parts/basics.js";
import { changeFields, changeList } from "../parts/changes.js";
import { button, choice, labelled } from "../parts/controls.js";
import { PAGE, PAGE_AND_ONE, Pager } from "../parts/tables.js";

const POOL_TOPICS = ["LEASE", "MACHINE", "POOL"];
const TOPICS = ["TASK", "READINESS", "WORKER", "CLAIM", "DELEGATION", "THROTTLE", "SCHEDULE", ...POOL_TOPICS];

const feed = (hasRegistry) => `subscription ($filter: ChangeFilter, $upTo: Cursor) { live {
  recentChanges(filter: $filter, upTo: $upTo, first: ${PAGE_AND_ONE}) { ${changeFields(hasRegistry)} }
} }`;

export function feedView(session, address) {
  const { hasRegistry } = session.viewer;
  const pager = new Pager(address);
  const topic = address.get("topic");
  const upTo = pager.after ?? (address.get("held") || null);
  const live = session.live(feed(hasRegistry), { filter: topic ? { topics: [topic] } : null, upTo });
  const newest = live.data?.recentChanges[0]?.cursor;

  const list = ({ recentChanges: changes }) => {
    const show = (page) => [
      changeList(page),
      changes.length <= PAGE && h("p.muted", "The log keeps nothing older."),
    ];
    const none = empty(topic ? "The log has no changes on this topic" : "The log has no changes");
    return pager.list(changes, (_last, next) => next.cursor, show, none);
  };
  return [
    heading(
      "Live feed",
      upTo ? "Held in place. Newer changes are not shown." : "The change log, newest first.",
      choice(address, "topic", "Topic", { "": "Any topic", ...labelled(hasRegistry ? TOPICS : POOL_TOPICS) }),
      (upTo || newest) &&
        button(upTo ? "Go live" : "Hold", () => address.filter({ held: upTo ? null : newest })),
    ),
    card(null, loaded(live, list)),
  ];
}
