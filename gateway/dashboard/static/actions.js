// The one action that is being asked about or carried out, and what came of the last.
//
// An action has:
//   verb      its button's text
//   subject   what tells it from others with that verb on the page. Optional
//   perform   is given what was typed and the names of the fields that were touched. Resolves to a message
//   isDone    says from live data that the action has taken effect, where its answer was lost. Optional
//   whyNot    why it is disabled. Optional
//   dialog    for one that asks first: its `title`, and any `text`, function `fields` and text to `confirm` with

const UNCERTAIN = ["UNAVAILABLE", "INTERNAL"];

export const keyOf = (action) => `${action.verb} ${action.subject ?? ""}`;

export class Actions {
  /** The action whose dialog is open, the values of the fields that were touched, and any problem. */
  asking = null;
  pending = null;
  notice = null;
  #uncertain = null;
  #setAside = null;
  #redraw;

  constructor(redraw) {
    this.#redraw = redraw;
  }

  start(action) {
    if (this.pending || action.whyNot) return;
    this.dismissNotice();
    if (this.#setAside && keyOf(this.#setAside.action) === keyOf(action)) this.asking = this.#setAside;
    else if (action.dialog) this.asking = { action, touched: {}, problem: null };
    else this.#perform(action, {}, []);
    this.#setAside = null;
    this.#redraw();
  }

  get fields() {
    const { action, touched } = this.asking;
    return (action.dialog.fields?.() ?? []).map((field) => ({
      ...field,
      value: touched[field.name] ?? field.value ?? "",
    }));
  }

  type(name, value) {
    this.asking.touched[name] = value;
    this.#redraw();
  }

  confirm() {
    if (this.pending) return;
    const typed = Object.fromEntries(this.fields.map(({ name, value }) => [name, value]));
    this.asking.problem = null;
    this.#perform(this.asking.action, typed, Object.keys(this.asking.touched));
  }

  closeDialog() {
    this.asking = null;
    this.#redraw();
  }

  /** For Escape, which is easily pressed by mistake. What was typed comes back with the dialog. */
  setDialogAside() {
    if (Object.keys(this.asking.touched).length && !this.pending) this.#setAside = this.asking;
    this.closeDialog();
  }

  leaveView() {
    this.#setAside = null;
    this.dismissNotice();
  }

  /** Tells of something that the viewer did not do, in the open dialog too. */
  warn(content) {
    if (this.asking) this.asking.problem = content;
    this.notice = { content, isProblem: true };
    this.#redraw();
  }

  dismissNotice() {
    this.notice = this.#uncertain = null;
    this.#redraw();
  }

  /** Replaces "it may have been done" by the truth, once the page knows it. */
  reconcile() {
    if (this.#uncertain?.isDone?.())
      this.#succeed(this.#uncertain, "It was done, though its answer was lost.");
  }

  async #perform(action, typed, touched) {
    this.pending = action;
    this.#uncertain = null;
    this.#redraw();
    try {
      this.#succeed(action, await action.perform(typed, touched));
    } catch (error) {
      this.#fail(action, error);
    }
    this.pending = null;
    this.#redraw();
  }

  #succeed(action, content) {
    if (this.asking?.action === action) this.asking = null;
    this.#uncertain = null;
    this.notice = { content, isProblem: false };
  }

  #fail(action, error) {
    let problem = error.message;
    if (UNCERTAIN.includes(error.code)) {
      problem += " This may or may not have been done.";
      this.#uncertain = action;
    }
    if (this.asking?.action === action) this.asking.problem = problem;
    else this.notice = { content: problem, isProblem: true };
  }
}
