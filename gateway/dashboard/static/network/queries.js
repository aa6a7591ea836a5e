// The queries that views ask over the socket. Their variables may change.

import { ApiError } from "./api.js";

// Typing changes the variables with each key, and each change may cost the gateway a search.
const DEBOUNCE_MS = 150;
const RETRY_MS = 3000;

class Query {
  data = null;
  error = null;
  /** Whether an answer for the present variables is still on its way. */
  isStale = false;
  answeredAt = null;
  #asked = null;
  #variables;
  #connection;
  #query;
  #onChange;
  #timer;
  #unsubscribe = null;

  constructor(connection, query, onChange) {
    this.#connection = connection;
    this.#query = query;
    this.#onChange = onChange;
  }

  ask(variables = {}) {
    const asked = JSON.stringify(variables);
    if (asked === this.#asked) return this;
    const isFirst = this.#asked === null;
    this.#asked = asked;
    this.#variables = variables;
    this.restart(isFirst);
    return this;
  }

  stop() {
    clearTimeout(this.#timer);
    this.#unsubscribe?.();
  }

  send() {
    this.#unsubscribe = this.#connection.subscribe(
      { query: this.#query, variables: this.#variables },
      ({ data, errors }) => this.answered(data, errors ? new ApiError(errors[0]) : null),
      (error) => this.failed(error),
    );
  }

  sendAfter(milliseconds) {
    this.stop();
    this.#timer = setTimeout(() => this.send(), milliseconds);
  }

  update(state) {
    Object.assign(this, state);
    this.#onChange();
  }

  answered(data, error) {
    this.update({ data, error, isStale: false, answeredAt: Date.now() });
  }

  failed(error) {
    this.update({ data: null, error, isStale: false, answeredAt: Date.now() });
  }
}

/** A `subscription { live { ... } }`. The last answer stays on the page until the next comes. */
export class LiveQuery extends Query {
  restart(isFirst) {
    this.isStale = true;
    if (isFirst) this.send();
    else this.sendAfter(DEBOUNCE_MS);
  }

  answered(data, error) {
    super.answered(data.live, error);
  }

  failed(error) {
    this.sendAfter(RETRY_MS);
    super.failed(error);
  }
}

/** A query that is too costly to be live. It runs when its variables change, or on request. */
export class OnceQuery extends Query {
  restart() {
    this.data = null;
    this.refresh();
  }

  refresh() {
    this.sendAfter(DEBOUNCE_MS);
    this.update({ error: null, isStale: true });
  }

  answered(data, error) {
    super.answered(error ? null : data, error);
  }
}
