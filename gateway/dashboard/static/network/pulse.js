// Shows that the database answers, and that its history is still the one that the page has been shown.
//
// An open socket shows neither: a live query waits out an outage in silence, and simply follows a restore.

const BEAT_MS = 2000;
const PATIENCE_MS = 6000;
const HEAD = "subscription { live { cursor } }";
const CHECK_HEAD = "query ($head: Cursor) { recentChanges(upTo: $head, first: 1) { cursor } }";
// A worker's token cannot read the log.
const CHECK_WORKER = "query ($id: ID!) { worker(id: $id) { id } }";
const GAPS = {
  CURSOR_INVALID:
    "The database has been restored from a backup. Some changes that were shown here are undone.",
  CURSOR_EXPIRED: "While this page was away, changes that it had not shown were pruned from the log.",
};

export class Pulse {
  /** Why the database gives no answer. Null while it does. */
  cause = null;
  /** The newest break in the history, with the time when it was noticed. */
  gap = null;
  #connection;
  #workerId;
  #onBeat;
  #timer;
  #head = null;
  #doubted = null;

  constructor(connection, workerId, onBeat) {
    this.#connection = connection;
    this.#workerId = workerId;
    this.#onBeat = onBeat;
    if (!workerId) this.#followHead();
    this.#beat();
  }

  /** Keeps the head as it was before some trouble, until it has been found in the log again. */
  doubt() {
    this.#doubted ??= this.#head;
  }

  stop() {
    clearTimeout(this.#timer);
  }

  #followHead() {
    const onAnswer = ({ data }) => (this.#head = data.live.cursor);
    this.#connection.subscribe({ query: HEAD }, onAnswer, () =>
      setTimeout(() => this.#followHead(), BEAT_MS),
    );
  }

  async #beat() {
    this.#timer = setTimeout(() => this.#fail("The gateway's database is not answering."), PATIENCE_MS);
    try {
      await this.#check(this.#doubted ?? this.#head);
      this.cause = null;
      this.#onBeat();
    } catch (error) {
      this.#fail(error.message);
    }
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#beat(), BEAT_MS);
  }

  async #check(head) {
    if (this.#workerId) return this.#connection.query(CHECK_WORKER, { id: this.#workerId });
    try {
      await this.#connection.query(CHECK_HEAD, { head });
    } catch (error) {
      if (!GAPS[error.code]) throw error;
      this.gap = { text: GAPS[error.code], at: new Date() };
    }
    if (this.#doubted === head) this.#doubted = null;
  }

  #fail(cause) {
    this.cause = cause;
    this.doubt();
  }
}
