import { h } from "../dom.js";
import { count } from "../format.js";
import {
  ago,
  badge,
  card,
  empty,
  heading,
  inline,
  loaded,
  machineName,
  muted,
  said,
  when,
} from "../parts/basics.js";
import { actionBar, terms } from "../parts/controls.js";
import { delegationLink, taskLink } from "../parts/links.js";
import { PAGE, PAGE_INFO, Pager, showTop, table } from "../parts/tables.js";
import { POOL_SUMMARY, poolBadge, poolHealth, poolSettings, whyRefusing } from "./pools.js";

function poolQuery(hasRegistry) {
  const lease = `id holder group ${hasRegistry ? "task { id title } delegation { id }" : ""}`;
  return `subscription ($name: String!, $machine: ID, $after: String, $queueAfter: String) { live { pool(name: $name) {
    ${POOL_SUMMARY}
    machines { id state host reason createdAt }
    leases(states: [ACTIVE], machineId: $machine, first: ${PAGE}, after: $after) {
      totalCount nodes { ${lease} acquiredAt expiresAt machine { id host } } ${PAGE_INFO}
    }
    queue(first: ${PAGE}, after: $queueAfter) { totalCount nodes { ${lease} queuePosition } ${PAGE_INFO} }
  } } }`;
}

const LEASES = "Active leases";
const HOLDER_COLUMNS = {
  Holder: ({ holder, group }) => [said(holder), group && h("div.small.muted", said(group))],
  For: ({ task, delegation }) =>
    task ? taskLink(task) : delegation ? delegationLink(delegation) : muted("No task"),
};
const LEASE_COLUMNS = {
  Machine: ({ machine }) => machineName(machine),
  ...HOLDER_COLUMNS,
  Granted: ({ acquiredAt }) => ago(acquiredAt),
  Expires: ({ expiresAt }) => when(expiresAt),
};
const QUEUE_COLUMNS = { Place: ({ queuePosition }) => String(queuePosition ?? ""), ...HOLDER_COLUMNS };

function holdersLink(address, machine) {
  const onclick = () => showTop(document.querySelector(`[data-key="${LEASES}"]`));
  return h("a", { href: address.with({ machine, after: null }), onclick }, "Who holds it");
}

const machineColumns = (address, slots) => ({
  Machine: machineName,
  State: ({ state, reason, tunnels }) => [
    inline(badge(state), muted(said(reason))),
    tunnels.map(({ name, error }) => error && h("div.small.warning", `Tunnel ${name}: `, said(error))),
  ],
  Slots: ({ id, activeLeases }) =>
    inline(`${activeLeases} of ${slots}`, activeLeases > 0 && holdersLink(address, id)),
  Made: ({ createdAt }) => ago(createdAt),
});

/** From the pool as the gateway's answer gave it. */
function outcome(pool) {
  if (pool.state === "DRAINED") return "The pool is drained.";
  if (pool.state === "DRAINING") {
    const open = pool.machines.reduce((sum, { activeLeases }) => sum + activeLeases, 0);
    return `The pool is draining${open ? `, with ${count(open, "lease")} still open` : ""}.`;
  }
  if (pool.refusing) return `The pool is resumed, but it refuses new leases: ${whyRefusing(pool)}.`;
  return "The pool is back at work.";
}

function drainOrResume(session, { name, state }) {
  const isRunning = state === "RUNNING";
  const text =
    "It refuses its queue and all new leases, and destroys its machines. " +
    "Open leases are revoked at its drain deadline.";
  return {
    verb: isRunning ? "Drain" : "Resume",
    whyNot: session.may("ADMIN") ? null : "Draining and resuming need the scope ADMIN.",
    dialog: isRunning && { title: `Drain the pool ${name}?`, text },
    async perform() {
      const options = { type: "PoolInput", fields: `pool { ${POOL_SUMMARY} }` };
      const { pool } = await session.api.mutate(isRunning ? "drainPool" : "resumePool", { name }, options);
      return outcome(pool);
    },
  };
}

export function poolView(session, address) {
  const [leases, queue, machines] = ["after", "queue", "machines"].map((name) => new Pager(address, name));
  const live = session.live(poolQuery(session.viewer.hasRegistry), {
    name: address.id,
    machine: address.get("machine") || null,
    after: leases.after,
    queueAfter: queue.after,
  });
  const page = ({ pool }) => {
    if (!pool) return card(null, empty("No such pool", `This tenant has no pool named ${address.id}.`));
    const rowsOf = (columns) => (rows) => table(rows, columns);
    const action = drainOrResume(session, pool);
    return [
      heading(inline(said(pool.name), poolBadge(pool)), poolSettings(pool), actionBar(session, [action])),
      card(null, poolHealth(pool)),
      card(
        LEASES,
        terms(address, { machine: "Machine" }),
        leases.connection(pool.leases, rowsOf(LEASE_COLUMNS), empty("No leases")),
      ),
      h(
        "div.columns",
        card(
          "Machines",
          machines.whole(
            pool.machines,
            rowsOf(machineColumns(address, pool.slotsPerMachine)),
            empty("No machines"),
          ),
        ),
        card("Queue", queue.connection(pool.queue, rowsOf(QUEUE_COLUMNS), empty("Nobody is waiting"))),
      ),
    ];
  };
  return loaded(live, page);
}
