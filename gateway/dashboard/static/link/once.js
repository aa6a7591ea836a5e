// A query that is too costly to be live. It runs when its variables change, or on request.

import { ApiError } from "./api.js";

// Stepping through a menu changes the variables with each key.
const SETTLING_MS = 150;

export class OnceQuery {
  data = null;
  error = null;
  /** Whether an answer is on its way. */
  isStale = false;
  answeredAt = null;
  #connection;
  #query;
  #onChange;
  #asked = null;
  #timer;
  #unsubscribe = null;

  constructor(connection, query, onChange) {
    this.#connection = connection;
    this.#query = query;
    this.#onChange = onChange;
  }

  ask(variables) {
    const asked = JSON.stringify(variables);
    if (asked === this.#asked) return this;
    this.#asked = asked;
    this.data = null;
    this.refresh();
    return this;
  }

  refresh() {
    this.stop();
    Object.assign(this, { error: null, isStale: true });
    this.#timer = setTimeout(() => this.#send(), SETTLING_MS);
    this.#onChange();
  }

  stop() {
    clearTimeout(this.#timer);
    this.#unsubscribe?.();
  }

  #send() {
    this.#unsubscribe = this.#connection.subscribe(
      { query: this.#query, variables: JSON.parse(this.#asked) },
      ({ data, errors }) => (errors ? this.#show(null, new ApiError(errors[0])) : this.#show(data, null)),
      (error) => this.#show(null, error),
    );
  }

  #show(data, error) {
    Object.assign(this, { data, error, isStale: false, answeredAt: Date.now() });
    this.#onChange();
  }
}
