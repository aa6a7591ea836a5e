// What people type, as the API takes it. Each throws an error that names what is wrong.

const LARGEST_INT = 2 ** 31 - 1;
// A comma stays in a value, unless it ends the line or another key follows it.
const BETWEEN_LABELS = /\n|[,，]\s*(?=$|[^,，=\n]+=)/m;

/** Null for nothing. */
export function wholeNumber(text, title, least = -LARGEST_INT, most = LARGEST_INT) {
  const digits = text.normalize("NFKC").replace("−", "-").trim();
  if (!digits) return null;
  if (!/^[-+]?\d+$/.test(digits)) throw new Error(`${title} must be a whole number, such as 1500.`);
  if (Number(digits) < least) throw new Error(`${title} must be at least ${least}.`);
  if (Number(digits) > most) throw new Error(`${title} must be at most ${most}.`);
  return Number(digits);
}

export const items = (text, separator = /[,，、\n]/) =>
  text
    .split(separator)
    .map((item) => item.trim())
    .filter(Boolean);

function keyAndValue(term) {
  const [key, ...rest] = term.split("=");
  return { key: key.trim(), value: rest.length ? rest.join("=").trim() : null };
}

export function labels(text, title) {
  return items(text, BETWEEN_LABELS).map((line) => {
    const label = keyAndValue(line);
    if (label.value === null) throw new Error(`${title}: write “${line}” as key=value.`);
    return label;
  });
}

/** The `present` labels, with what was changed between `base` and `text`. So another's changes stay. */
export function editedLabels(text, title, base, present) {
  const asMap = (pairs) => new Map(pairs.map(({ key, value }) => [key, value]));
  const typed = labels(text, title);
  const [before, after, merged] = [labels(base, title), typed, present].map(asMap);
  if (after.size < typed.length) throw new Error(`${title}: a key is given twice.`);
  for (const key of before.keys()) if (!after.has(key)) merged.delete(key);
  for (const [key, value] of after) if (before.get(key) !== value) merged.set(key, value);
  return [...merged].map(([key, value]) => ({ key, value }));
}

/** Whether `labels` would read it back as it is. */
export function survivesTyping({ key, value }) {
  const line = `${key}=${value}`;
  const read = keyAndValue(line);
  return read.key === key && read.value === value && !BETWEEN_LABELS.test(line) && !line.includes("\r");
}

/** An id that was copied as a list shows it is found by its end. */
export const searchText = (text) => text.trim().replace(/^\w{4}(…|\.\.\.)(?=\w+$)/, "") || null;

/** From terms such as `region` and `region=eu`. Several values of one key mean any of them. */
export const labelMatches = (terms) =>
  [...Map.groupBy(terms.map(keyAndValue), ({ key }) => key)].map(([key, asked]) => ({
    key,
    values: asked.some(({ value }) => value === null) ? null : asked.map(({ value }) => value),
  }));

/** From terms such as `model` and `customer=acme`. */
export const throttleUses = (text) =>
  items(text)
    .map(keyAndValue)
    .map(({ key, value }) => ({ name: key, key: value }));

export const orNull = (list) => (list.length ? list : null);
