// The state of a view, as it stands in the address: #/section/id?name=value.

export const ADDRESS_CHANGED = "muster:address";

/** In `parameters`, a list repeats its name and an empty value leaves it out. */
export function hrefOf(section, id, parameters = {}) {
  const pairs = Object.entries(parameters).flatMap(([name, values]) =>
    [values].flat().flatMap((value) => (value ? [[name, value]] : [])),
  );
  const query = String(new URLSearchParams(pairs));
  return `#/${section}${id ? `/${encodeURIComponent(id)}` : ""}${query && `?${query}`}`;
}

export class Address {
  #parameters;

  constructor(section) {
    const [, path, query] = location.hash.match(/^([^?]*)\??(.*)$/);
    const [, asked, encodedId = ""] = path.split("/");
    this.section = section(asked);
    // Unlike decodeURIComponent, this takes a stray % as it stands.
    this.id = this.section === asked ? new URLSearchParams(`id=${encodedId}`).get("id") : "";
    this.path = hrefOf(this.section, this.id);
    this.#parameters = new URLSearchParams(query);
  }

  get(name) {
    return this.#parameters.get(name) ?? "";
  }

  all(name) {
    return this.#parameters.getAll(name);
  }

  /** The values of `name` with one more, unless it is there already. */
  plus(name, value) {
    return [...new Set([...this.all(name), value])];
  }

  has(...names) {
    return names.some((name) => this.get(name));
  }

  with(changes) {
    const present = Object.fromEntries([...this.#parameters.keys()].map((name) => [name, this.all(name)]));
    return hrefOf(this.section, this.id, { ...present, ...changes });
  }

  /** A step that Back undoes. */
  go(changes) {
    history.pushState(null, "", this.with(changes));
    dispatchEvent(new Event(ADDRESS_CHANGED));
  }

  /** Changes what a list holds, so it starts again from its first page. */
  filter(changes) {
    history.replaceState(null, "", this.with({ ...changes, after: null }));
    dispatchEvent(new Event(ADDRESS_CHANGED));
  }
}
