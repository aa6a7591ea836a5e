// A signed-in viewer: its connection, the queries that the page stands on, and its action.

import { Actions } from "./actions.js";
import { Drafts } from "./drafts.js";
import { Api, ApiError } from "./network/api.js";
import { Connection } from "./network/connection.js";
import { Pulse } from "./network/pulse.js";
import { LiveQuery, OnceQuery } from "./network/queries.js";

const VIEWER = "{ viewer { tenant principal scopes workerId expiresAt } }";
const REGISTRY = '{ registry: __type(name: "Worker") { name } }';

const servesWorkers = async (api) => (await api.query(REGISTRY)).registry !== null;
const useless = (message) => new ApiError({ code: "UNAUTHENTICATED", message });

export async function identify(token) {
  const api = new Api(token);
  const { viewer } = await api.query(VIEWER);
  if (!viewer.workerId && !viewer.scopes.length) {
    throw useless("That token is for one lease or run. Sign in with a principal's, or a worker's.");
  }
  const hasRegistry = await servesWorkers(api);
  if (viewer.workerId && !hasRegistry)
    throw useless("That is a worker's token, and this gateway's worker registry is off.");
  return { ...viewer, hasRegistry };
}

export class Session {
  /** What a view remembers that does not belong in an address, such as ticked rows. */
  scratch = {};
  /** A worker's token has a desk, and any other a census. Either gets a beat every few seconds while all is well. */
  desk = null;
  census = null;
  #connection;
  #hasConnected = false;
  #queries = new Map();
  #used = new Set();

  constructor(token, viewer, { redraw, onRefused, onOutdated }) {
    this.viewer = viewer;
    this.redraw = redraw;
    this.api = new Api(token);
    this.drafts = new Drafts(viewer);
    this.actions = new Actions(this.drafts, redraw);
    const onChange = () => {
      if (!this.#connection.isOpen) this.pulse.doubt();
      else if (this.#hasConnected) this.#checkRegistry(onOutdated);
      this.#hasConnected ||= this.#connection.isOpen;
      redraw();
    };
    this.#connection = new Connection(token, { onChange, onRefused });
    this.pulse = new Pulse(this.#connection, viewer.workerId, () => (this.desk ?? this.census)?.beat());
  }

  /** Why the page may be out of date. Null if it is not. */
  get trouble() {
    return this.#connection.cause ?? this.pulse.cause;
  }

  get isConnected() {
    return this.#connection.isOpen;
  }

  may(...scopes) {
    return scopes.some((scope) => this.viewer.scopes.includes(scope));
  }

  /** Call it as a view draws. The query goes on for as long as each drawing asks for it. */
  live(query, variables) {
    return this.#ask(LiveQuery, query, variables);
  }

  /** Like `live`, for a query that is run again only for other variables, or on request. */
  once(query, variables) {
    return this.#ask(OnceQuery, query, variables);
  }

  /** A query that ends only with the session. */
  lasting(query) {
    return new LiveQuery(this.#connection, query, this.redraw);
  }

  endDrawing() {
    for (const [query, live] of this.#queries) {
      if (this.#used.has(query)) continue;
      live.stop();
      this.#queries.delete(query);
    }
    this.#used.clear();
  }

  leaveView() {
    this.endDrawing();
    this.scratch = {};
  }

  close() {
    this.leaveView();
    this.pulse.stop();
    this.#connection.close();
  }

  #ask(Kind, query, variables) {
    if (!this.#queries.has(query)) this.#queries.set(query, new Kind(this.#connection, query, this.redraw));
    this.#used.add(query);
    return this.#queries.get(query).ask(variables);
  }

  /** A gateway may come back with other settings, and so another schema. */
  async #checkRegistry(onOutdated) {
    const hasRegistry = await servesWorkers(this.#connection).catch(() => this.viewer.hasRegistry);
    if (hasRegistry !== this.viewer.hasRegistry) onOutdated();
  }
}
