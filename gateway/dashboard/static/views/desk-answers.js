// What a person has typed on each card, and how far they have read its messages.
//
// An answer belongs to the task or delegation and not to the run, so it is there when that is taken again.

const NAME = "answers";
const BLANK = { text: "", isJson: false, readThrough: 0, note: null };

export class Answers {
  #drafts;
  #isClosed = false;

  constructor(drafts) {
    this.#drafts = drafts;
  }

  /** `work` has an `id` and a `title`. The `note` says what became of its last run. */
  of(work) {
    return { ...BLANK, ...this.#all[work.id] };
  }

  change({ id, title }, changes) {
    this.#keep({ ...this.#all, [id]: { ...this.#all[id], ...changes, id, title } });
  }

  forget(work) {
    const { [work.id]: _, ...others } = this.#all;
    this.#keep(others);
  }

  /** A call that is answered after a sign-out must not store again what that has removed. */
  close() {
    this.#isClosed = true;
  }

  /** The work for which something is typed. */
  get begun() {
    return Object.values(this.#all).filter(({ text }) => text?.trim());
  }

  get #all() {
    return this.#drafts.get(NAME) ?? {};
  }

  #keep(all) {
    if (!this.#isClosed) this.#drafts.set(NAME, all);
  }
}
