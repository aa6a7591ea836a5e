// One `subscription { live { ... } }`, whose variables may change.

import { ApiError } from "./api.js";

// Typing changes the variables with each key, and each change may cost the gateway a search.
const SETTLING_MS = 150;
const RETRY_MS = 3000;

export class LiveQuery {
  data = null;
  error = null;
  /** Whether `data` still answers the variables before the present ones. */
  isStale = false;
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

  ask(variables = {}) {
    const asked = JSON.stringify(variables);
    if (asked === this.#asked) return this;
    const isFirst = this.#asked === null;
    this.#asked = asked;
    this.isStale = true;
    if (isFirst) this.#subscribe(variables);
    else this.#subscribeAfter(SETTLING_MS, variables);
    return this;
  }

  stop() {
    clearTimeout(this.#timer);
    this.#unsubscribe?.();
  }

  #subscribeAfter(milliseconds, variables) {
    this.stop();
    this.#timer = setTimeout(() => this.#subscribe(variables), milliseconds);
  }

  #subscribe(variables) {
    this.#unsubscribe = this.#connection.subscribe(
      { query: this.#query, variables },
      ({ data, errors }) => this.#show(data.live, errors ? new ApiError(errors[0]) : null),
      (error) => {
        this.#subscribeAfter(RETRY_MS, variables);
        this.#show(null, error);
      },
    );
  }

  #show(data, error) {
    Object.assign(this, { data, error, isStale: false });
    this.#onChange();
  }
}
