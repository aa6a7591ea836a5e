// The socket that all live queries share. It is opened again whenever it closes or falls silent.

import { ApiError } from "./api.js";
import { openSocket, whyClosed } from "./socket.js";

const CLOSED_FOR_TOKEN = 4403;
const QUIET_MS = 2000;
const PATIENCE_MS = 5000;
const LONGEST_PAUSE_MS = 3000;

export class Connection {
  isOpen = false;
  /** Why it is not open. Null too before the first attempt has ended. */
  cause = null;
  #token;
  #listener;
  #socket;
  #timer;
  #failures = 0;
  #lastId = 0;
  #operations = new Map();

  /** The `listener` has `onChange` and `onRefused`. */
  constructor(token, listener) {
    this.#token = token;
    this.#listener = listener;
    this.#connect();
  }

  /** Sends an operation now and on each new socket, until it ends or the returned function is called. */
  subscribe(payload, onAnswer, onError) {
    const id = String(++this.#lastId);
    this.#operations.set(id, { payload, onAnswer, onError });
    if (this.isOpen) this.#socket.send({ type: "subscribe", id, payload });
    return () => {
      if (this.#operations.delete(id) && this.isOpen) this.#socket.send({ type: "complete", id });
    };
  }

  query(query, variables) {
    return new Promise((resolve, reject) => {
      const onAnswer = ({ data, errors }) => (errors ? reject(new ApiError(errors[0])) : resolve(data));
      this.subscribe({ query, variables }, onAnswer, reject);
    });
  }

  close() {
    clearTimeout(this.#timer);
    this.#socket.close();
    this.isOpen = false;
  }

  #connect() {
    this.#socket = openSocket(
      `Bearer ${this.#token}`,
      (message) => this.#receive(message),
      (event) =>
        event.code === CLOSED_FOR_TOKEN ? this.#listener.onRefused() : this.#drop(whyClosed(event)),
    );
    this.#expectAnswer();
  }

  #receive({ type, id, payload }) {
    this.#after(QUIET_MS, () => {
      this.#socket.send({ type: "ping" });
      this.#expectAnswer();
    });
    const operation = this.#operations.get(id);
    if (type === "connection_ack") this.#opened();
    if (type === "error" || type === "complete") this.#operations.delete(id);
    if (type === "error") operation?.onError(new ApiError(payload[0]));
    if (type === "next") operation?.onAnswer(payload);
  }

  #opened() {
    this.isOpen = true;
    this.cause = null;
    this.#failures = 0;
    for (const [id, { payload }] of this.#operations) this.#socket.send({ type: "subscribe", id, payload });
    this.#listener.onChange();
  }

  #expectAnswer() {
    this.#after(PATIENCE_MS, () => this.#drop("The gateway has stopped answering."));
  }

  #drop(cause) {
    this.close();
    this.cause = cause;
    this.#after(Math.min(250 * 2 ** this.#failures++, LONGEST_PAUSE_MS), () => this.#connect());
    this.#listener.onChange();
  }

  #after(milliseconds, then) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(then, milliseconds);
  }
}
