// The one action that is being asked about or carried out, and what came of the last.
//
// An action has:
//   verb      its button's text
//   subject   what tells it from others with that verb on the page. Optional
//   whyNot    why it is disabled. Optional
//   prepare   finds what it will touch, and resolves to its `dialog` and `perform`. Optional
//   dialog    for one that asks first: its `title`, and any `text`, `names` of what it will touch, functions
//             `preview` and `fields`, and text to `confirm` with
//   perform   is given what was typed, and a `Draft`. Resolves to the outcome, in words that the gateway's
//             answer bears out, or to a `Lasting` one, or to nothing if the view itself says it
//
// A field that `isLive` shows a record's value until it is touched, and says when that has changed.

import { newKey } from "./network/api.js";

const UNCERTAIN = ["UNAVAILABLE", "INTERNAL"];
const ALREADY_SENT =
  "An earlier try went through, with what was typed then. Sending this again will do it a second time.";

export const keyOf = (action) => `${action.verb} ${action.subject ?? ""}`;

/** A notice that nothing but its own button takes away, such as one with a secret. */
export class Lasting {
  constructor(content) {
    this.content = content;
  }
}

/**
 * A Draft has `touched`, the typed value of each field that was touched, `bases`, the value of each when it
 * was first touched, and `key`, an idempotency key that lasts until it has been sent or discarded.
 */
const newDraft = () => ({ touched: {}, bases: {}, key: newKey() });

export class Actions {
  /** The `action` whose dialog is open, its `draft`, and any `problem`. */
  asking = null;
  pending = null;
  notice = null;
  lasting = [];
  #drafts;
  #redraw;
  #path = null;
  #hash = null;

  constructor(drafts, redraw) {
    this.#drafts = drafts;
    this.#redraw = redraw;
  }

  /** A dialog belongs to the address at which it was opened. */
  follow(address) {
    if (this.#hash !== location.hash) this.asking = null;
    if (this.#path !== address.path) this.notice = null;
    [this.#path, this.#hash] = [address.path, location.hash];
  }

  async start(action) {
    if (this.pending || action.whyNot) return;
    this.dismissNotice();
    const [name, hash] = [`${this.#path} ${keyOf(action)}`, this.#hash];
    if (action.prepare) {
      const prepared = await this.#carryOut(action, action.prepare, (error) => this.warn(error.message));
      if (!prepared || hash !== this.#hash) return;
      action = { ...action, ...prepared };
    }
    const asking = { action, name, draft: this.#drafts.get(name) ?? newDraft(), problem: null };
    if (!action.dialog) return this.#perform(asking, {});
    asking.opened = Object.fromEntries(fieldsOf(action).map(({ name, value }) => [name, value]));
    this.asking = asking;
    this.#redraw();
  }

  /** A field that `isLive` and has changed under the dialog also has its old and new values, `was` and `is`. */
  get fields() {
    const { action, draft, opened } = this.asking;
    return fieldsOf(action).map((field) => {
      const was = draft.bases[field.name] ?? opened[field.name];
      const change = field.isLive && was !== field.value && { was, is: field.value };
      return { ...field, change, value: draft.touched[field.name] ?? field.value };
    });
  }

  get hasDraft() {
    return Object.keys(this.asking.draft.touched).length > 0;
  }

  type(name, value) {
    const { action, draft } = this.asking;
    draft.bases[name] ??= fieldsOf(action).find((field) => field.name === name).value;
    draft.touched[name] = value;
    this.#drafts.set(this.asking.name, draft);
    this.#redraw();
  }

  confirm() {
    if (this.pending) return;
    this.asking.problem = null;
    this.#perform(this.asking, Object.fromEntries(this.fields.map(({ name, value }) => [name, value])));
  }

  /** What was typed comes back with the dialog. */
  closeDialog() {
    this.asking = null;
    this.#redraw();
  }

  discard() {
    this.#drafts.delete(this.asking.name);
    this.closeDialog();
  }

  /** Tells of a problem, in the open dialog too. */
  warn(content) {
    if (this.asking) this.asking.problem = content;
    this.notice = { content, isProblem: true };
    this.#redraw();
  }

  dismissNotice(lasting) {
    if (lasting) this.lasting = this.lasting.filter((each) => each !== lasting);
    else this.notice = null;
    this.#redraw();
  }

  #perform(asking, typed) {
    const work = async () => {
      const outcome = await asking.action.perform(typed, asking.draft);
      this.#drafts.delete(asking.name);
      if (this.asking?.name === asking.name) this.asking = null;
      if (outcome instanceof Lasting) this.lasting.push(outcome);
      else if (outcome) this.notice = { content: outcome, isProblem: false };
    };
    return this.#carryOut(asking.action, work, (error) => this.#fail(asking, error));
  }

  async #carryOut(action, work, onError) {
    this.pending = action;
    this.#redraw();
    try {
      return await work();
    } catch (error) {
      onError(error);
    } finally {
      this.pending = null;
      this.#redraw();
    }
  }

  #fail(asking, error) {
    let problem = error.message;
    if (UNCERTAIN.includes(error.code)) {
      problem += " This may or may not have been done.";
      this.#drafts.set(asking.name, asking.draft); // For its key.
    } else if (error.code === "IDEMPOTENCY_CONFLICT") {
      problem = ALREADY_SENT;
      this.#drafts.set(asking.name, Object.assign(asking.draft, { key: newKey() }));
    }
    if (this.asking === asking) asking.problem = problem;
    else this.notice = { content: problem, isProblem: true };
  }
}

const fieldsOf = (action) => (action.dialog.fields?.() ?? []).map((field) => ({ ...field, value: field.value ?? "" }));
