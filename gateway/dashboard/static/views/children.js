// The tasks and delegations that a delegation's runs have started.

import { card, loaded } from "../parts/basics.js";
import { PAGE, PAGE_INFO, Pager, table } from "../parts/tables.js";
import { DELEGATION_COLUMNS, DELEGATION_ROW } from "./delegations.js";
import { TASK_ROW, taskColumns } from "./tasks.js";

const CHILDREN = `subscription ($id: ID!, $tasksAfter: String, $delegationsAfter: String) { live {
  tasks(filter: {parentId: $id}, orderBy: OLDEST, first: ${PAGE}, after: $tasksAfter) {
    totalCount nodes { ${TASK_ROW} waitingOn { reason } } ${PAGE_INFO}
  }
  delegations(filter: {parentId: $id}, first: ${PAGE}, after: $delegationsAfter) {
    totalCount nodes { ${DELEGATION_ROW} } ${PAGE_INFO}
  }
} }`;

export function childrenOf(session, address, { id }) {
  const [taskPager, delegationPager] = [new Pager(address, "tasks"), new Pager(address, "children")];
  const live = session.live(CHILDREN, {
    id,
    tasksAfter: taskPager.after,
    delegationsAfter: delegationPager.after,
  });
  if (!live.error && !live.data?.tasks.totalCount && !live.data?.delegations.totalCount) return null;
  const { Task, State, Worker: TaskWorker } = taskColumns((task) => task.waitingOn);
  const { Delegation, Worker, State: DelegationState } = DELEGATION_COLUMNS;
  const show = ({ tasks, delegations }) => {
    // A task that has been taken has a delegation too, which would only repeat it.
    const areAllTasks = !delegations.pageInfo.hasNextPage && delegations.nodes.every(({ task }) => task);
    return [
      taskPager.connection(tasks, (rows) => table(rows, { Task, State, Worker: TaskWorker })),
      (!areAllTasks || delegationPager.after) &&
        delegationPager.connection(delegations, (rows) =>
          table(rows, { Delegation, State: DelegationState, Worker }),
        ),
    ];
  };
  return card("Children", loaded(live, show));
}
