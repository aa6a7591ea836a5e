// The tree of tasks and delegations that a delegation's runs have started.
//
// Each level is one page, and one child of each is unfolded at a time. So the cost is bounded by the depth.

import { hrefOf } from "../address.js";
import { h } from "../dom.js";
import { shortId, titleOf } from "../format.js";
import { badge, card, inline, loaded, muted } from "../parts/basics.js";
import { button } from "../parts/controls.js";
import { delegationLink, link, taskLink, workerLink } from "../parts/links.js";
import { PAGE, PAGE_INFO, Pager } from "../parts/tables.js";
import { remark } from "./tasks.js";

const STANDING = "id state endReason waitingOn { reason }";
const WORKER = "worker { id displayName }";

// The session keeps one live query for each text, so each parent's has a name of its own.
const levelQuery = (id) => `subscription ${id.replace(/\W/g, "_")}(
  $id: ID!, $tasksAfter: String, $delegationsAfter: String
) { live(intervalMs: 500) {
  tasks(filter: {parentId: $id}, orderBy: OLDEST, first: ${PAGE}, after: $tasksAfter) {
    totalCount nodes { ${STANDING} title delegation { id ${WORKER} } } ${PAGE_INFO}
  }
  delegations(filter: {parentId: $id, hasTask: false}, first: ${PAGE}, after: $delegationsAfter) {
    totalCount nodes { ${STANDING} run { id } ${WORKER} } ${PAGE_INFO}
  }
} }`;

// Only work that has run can have children, and they belong to its delegation.
const ofTask = (task) => ({
  work: task,
  name: titleOf(task),
  link: taskLink(task),
  worker: task.delegation?.worker,
  parentId: task.delegation?.id,
});

const ofDelegation = (delegation) => ({
  work: delegation,
  name: shortId(delegation.id),
  link: h("span", "Delegation ", delegationLink(delegation)),
  worker: delegation.worker,
  parentId: delegation.run && delegation.id,
});

/** The address's `unfolded` is the path from the root, as the id of one delegation for each level. */
function branch(session, address, depth, { work, name, link, worker, parentId }) {
  const path = address.all("unfolded");
  const isUnfolded = Boolean(parentId) && path[depth] === parentId;
  const toggle = () => address.go({ unfolded: [...path.slice(0, depth), !isUnfolded && parentId] });
  const attributes = {
    class: "tree-toggle",
    "aria-label": `Children of ${name}`,
    "aria-expanded": String(isUnfolded),
  };
  const below = isUnfolded && level(session, address, parentId, depth + 1);
  return h(
    "li",
    { "data-key": work.id },
    parentId ? button(null, toggle, attributes) : h("span"),
    inline(
      link,
      badge(work.state),
      muted(remark(work, work.waitingOn)),
      worker && h("span.small.muted", "on ", workerLink(worker)),
    ),
    below && h("div.below", below.isEmpty ? muted("It has no children.") : below.content),
  );
}

function level(session, address, id, depth) {
  const [taskPager, delegationPager] = ["tasks", "children"].map(
    (name) => new Pager(address, depth ? `${name}-${id}` : name),
  );
  const variables = { id, tasksAfter: taskPager.after, delegationsAfter: delegationPager.after };
  const live = session.live(levelQuery(id), variables);
  const list = (describe) => (nodes) =>
    h(
      "ul.tree",
      nodes.map((node) => branch(session, address, depth, describe(node))),
    );
  const show = ({ tasks, delegations }) => [
    taskPager.connection(tasks, list(ofTask)),
    delegationPager.connection(delegations, list(ofDelegation)),
    tasks.totalCount > PAGE && link(hrefOf("tasks", null, { parent: id }), "Filter these tasks in the list"),
  ];
  const isEmpty = live.data && !live.data.tasks.totalCount && !live.data.delegations.totalCount;
  return { content: loaded(live, show), isEmpty, isKnown: Boolean(live.data ?? live.error) };
}

export function childrenOf(session, address, { id }) {
  const { content, isEmpty, isKnown } = level(session, address, id, 0);
  return isKnown && !isEmpty ? card("Children", content) : null;
}
