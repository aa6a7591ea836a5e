// What a person has typed and not yet sent. It is in the tab's own storage, so it outlasts a reload.

const PREFIX = "muster.draft ";

export class Drafts {
  #prefix;
  #known = new Map();

  /** Drafts belong to the viewer, not the token, so they outlast a token that expires. */
  constructor({ tenant, principal, workerId }) {
    this.#prefix = PREFIX + JSON.stringify([tenant, principal, workerId]);
  }

  /** Null if there is none. */
  get(name) {
    if (!this.#known.has(name)) this.#known.set(name, JSON.parse(sessionStorage.getItem(this.#prefix + name)));
    return this.#known.get(name);
  }

  set(name, draft) {
    this.#known.set(name, draft);
    try {
      sessionStorage.setItem(this.#prefix + name, JSON.stringify(draft));
    } catch {
      // The storage is full. An older version must not come back in its place.
      sessionStorage.removeItem(this.#prefix + name);
    }
  }

  delete(name) {
    this.#known.set(name, null);
    sessionStorage.removeItem(this.#prefix + name);
  }
}

export function forgetDrafts() {
  for (const key of Object.keys(sessionStorage)) if (key.startsWith(PREFIX)) sessionStorage.removeItem(key);
}
