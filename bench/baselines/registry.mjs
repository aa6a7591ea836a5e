// What the two Node servers share: the schema, its resolvers, the database and the feed.
import DataLoader from "dataloader";
import pg from "pg";

// graphql-js, Express and Apollo read this as they load, so each server imports this module first.
process.env.NODE_ENV = "production";

export const address = { host: "127.0.0.1", port: Number(process.env.PORT) };

export const typeDefs = `
  scalar BigInt
  enum WorkerKind { HUMAN GROUP QUEUE AI_AGENT SERVICE_ACCOUNT EXTERNAL_WORK_SYSTEM }
  enum WorkerStatus { ACTIVE PAUSED DISABLED }
  enum RefusalReason { DISABLED PAUSED UNPINNED_DEFINITION NOT_READY AT_CAPACITY }
  enum ErrorCode { PERMISSION_DENIED STALE_FENCE }

  type Readiness { ready: Boolean!, reason: String, fence: BigInt }
  type Concurrency { maxConcurrent: Int, current: Int! }
  type Eligibility { canBid: Boolean!, reason: RefusalReason, blockers: [RefusalReason!]! }
  type Worker {
    id: ID!
    kind: WorkerKind!
    displayName: String
    status: WorkerStatus!
    recordVersion: Int!
    readiness: Readiness!
    concurrency: Concurrency!
    eligibility: Eligibility!
  }
  type PageInfo { hasNextPage: Boolean!, endCursor: String }
  type WorkerConnection { nodes: [Worker!]!, pageInfo: PageInfo! }
  type Error { code: ErrorCode! }
  type WorkerPayload { worker: Worker, error: Error }
  type ReadinessChanged { workerId: ID!, readiness: Readiness!, eligibility: Eligibility! }
  type ReadinessBatch { cursor: String!, changes: [ReadinessChanged!]! }

  input ReportWorkerReadinessInput { id: ID!, fence: BigInt!, ready: Boolean!, reason: String }
  input ReadinessFilter { workerIds: [ID!] }

  type Query {
    worker(id: ID!): Worker
    workers(first: Int! = 50, after: String): WorkerConnection!
  }
  type Mutation { reportWorkerReadiness(input: ReportWorkerReadinessInput!): WorkerPayload! }
  type Subscription { readinessChanges(filter: ReadinessFilter): ReadinessBatch! }
`;

const BATCH_SIZE = 200;
const COLUMNS = `id, kind, display_name, status, record_version, ready, readiness_reason, fence,
  max_concurrent, recipient_load + open_claims AS current, definition IS NULL AS unpinned`;

const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL, max: 16, idleTimeoutMillis: 0 });
await pool.query(`CREATE TABLE IF NOT EXISTS readiness_changes (
  id bigserial PRIMARY KEY, worker_id text NOT NULL, ready boolean NOT NULL, reason text)`);

function prepared(name, text) {
  return async (...values) => (await pool.query({ name, text, values })).rows;
}

const selectByIds = prepared("by_ids", `SELECT ${COLUMNS} FROM workers WHERE tenant = 'default' AND id = ANY($1)`);
const selectPage = prepared(
  "page",
  `SELECT ${COLUMNS} FROM workers WHERE tenant = 'default' AND id > $1 ORDER BY id LIMIT $2`,
);
// One statement, so one round trip and one durable commit.
const applyReport = prepared(
  "report",
  `WITH previous AS (
     SELECT ready AS was_ready, readiness_reason AS old_reason FROM workers
     WHERE tenant = 'default' AND id = $1 FOR UPDATE
   ), updated AS (
     UPDATE workers SET fence = $2, ready = $3, readiness_reason = $4, heard_at = now() FROM previous
     WHERE tenant = 'default' AND id = $1 AND fence < $2
     RETURNING ${COLUMNS}, was_ready <> ready OR old_reason IS DISTINCT FROM readiness_reason AS changed
   ), logged AS (
     INSERT INTO readiness_changes (worker_id, ready, reason)
     SELECT id, ready, readiness_reason FROM updated WHERE changed RETURNING id
   )
   SELECT *, (SELECT id FROM logged) AS change_id FROM updated`,
);

function toWorker(row) {
  const blockers = [];
  if (row.status !== "ACTIVE") blockers.push(row.status);
  if (row.kind === "AI_AGENT" && row.unpinned) blockers.push("UNPINNED_DEFINITION");
  if (!row.ready) blockers.push("NOT_READY");
  if (row.max_concurrent !== null && row.current >= row.max_concurrent) blockers.push("AT_CAPACITY");
  return {
    id: row.id,
    kind: row.kind,
    displayName: row.display_name,
    status: row.status,
    recordVersion: row.record_version,
    readiness: { ready: row.ready, reason: row.readiness_reason, fence: row.fence },
    concurrency: { maxConcurrent: row.max_concurrent, current: row.current },
    eligibility: { canBid: blockers.length === 0, reason: blockers[0] ?? null, blockers },
  };
}

// With no cache, one loader can batch the lookups of all the requests in a turn of the event loop.
const workersById = new DataLoader(
  async (ids) => {
    const found = new Map((await selectByIds(ids)).map((row) => [row.id, toWorker(row)]));
    return ids.map((id) => found.get(id) ?? null);
  },
  { cache: false, batchScheduleFn: setImmediate },
);

const pageCursor = (id) => btoa(`id:${id}`).replaceAll("+", "-").replaceAll("/", "_");
const idAfter = (cursor) => (cursor ? Buffer.from(cursor, "base64url").toString().slice("id:".length) : "");

const subscribers = new Set();
let head = "0";

// Not a generator, whose `return` would wait for the next change before it let a subscriber go.
class Subscriber {
  #workerIds;
  #pending = [];
  #opened = false;
  #wake = null;

  constructor(workerIds) {
    this.#workerIds = workerIds ? new Set(workerIds) : null;
    this.cursor = head;
    subscribers.add(this);
  }

  offer(change) {
    if (this.#workerIds && !this.#workerIds.has(change.workerId)) return;
    this.#pending.push(change);
    this.#resume();
  }

  async next() {
    if (!this.#opened) {
      this.#opened = true;
      return { done: false, value: { cursor: this.cursor, changes: [] } };
    }
    if (this.#pending.length === 0 && subscribers.has(this)) {
      await new Promise((resolve) => (this.#wake = resolve));
    }
    if (!subscribers.has(this)) return { done: true };
    const changes = this.#pending.splice(0, BATCH_SIZE);
    return { done: false, value: { cursor: changes.at(-1).cursor, changes } };
  }

  async return() {
    subscribers.delete(this);
    this.#resume();
    return { done: true };
  }

  #resume() {
    // Waking after this turn's I/O lets the commits that it acknowledged share a batch.
    if (this.#wake) setImmediate(this.#wake);
    this.#wake = null;
  }

  [Symbol.asyncIterator]() {
    return this;
  }
}

function publish(cursor, { id, readiness, eligibility }) {
  head = cursor;
  const change = { cursor, workerId: id, readiness, eligibility };
  for (const subscriber of subscribers) subscriber.offer(change);
}

export const resolvers = {
  Query: {
    worker: (_root, { id }) => workersById.load(id),
    async workers(_root, { first, after }) {
      const rows = await selectPage(idAfter(after), first + 1);
      const nodes = rows.slice(0, first).map(toWorker);
      const endCursor = nodes.length ? pageCursor(nodes.at(-1).id) : null;
      return { nodes, pageInfo: { hasNextPage: rows.length > first, endCursor } };
    },
  },
  Mutation: {
    async reportWorkerReadiness(_root, { input }) {
      const [row] = await applyReport(input.id, input.fence, input.ready, input.reason ?? null);
      if (!row) return { error: { code: (await workersById.load(input.id)) ? "STALE_FENCE" : "PERMISSION_DENIED" } };
      const worker = toWorker(row);
      if (row.change_id) publish(row.change_id, worker);
      return { worker };
    },
  },
  Subscription: {
    readinessChanges: {
      subscribe: (_root, { filter }) => new Subscriber(filter?.workerIds),
      resolve: (batch) => batch,
    },
  },
};
