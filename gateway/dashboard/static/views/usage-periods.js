// The periods of a report. Each is whole days of UTC, so that it stays the same from one drawing to the next.

export const DAY_MS = 86_400_000;
const MOST_DAYS = 366;

export const PERIODS = {
  "": "Last 7 days",
  "30-days": "Last 30 days",
  "last-week": "Last week",
  "this-month": "This month",
  "last-month": "Last month",
  dates: "Between dates",
};

export const isoDay = (instant) => new Date(instant).toISOString().slice(0, 10);

export const dayText = (instant, options = {}) =>
  new Date(instant).toLocaleDateString([], { day: "numeric", month: "short", timeZone: "UTC", ...options });

function named(name) {
  const now = new Date();
  const today = now.getTime() - (now.getTime() % DAY_MS);
  const monday = today - ((now.getUTCDay() + 6) % 7) * DAY_MS;
  const month = (ahead) => Date.UTC(now.getUTCFullYear(), now.getUTCMonth() + ahead);
  if (name === "30-days") return { from: today - 29 * DAY_MS, to: today + DAY_MS };
  if (name === "last-week") return { from: monday - 7 * DAY_MS, to: monday };
  if (name === "this-month") return { from: month(0), to: today + DAY_MS };
  if (name === "last-month") return { from: month(-1), to: month(0) };
  return { from: today - 6 * DAY_MS, to: today + DAY_MS };
}

const midnightOf = (text) => (/^[2-8]\d{3}-\d\d-\d\d$/.test(text) ? Date.parse(text) : NaN);

/** Gives `from` and `to` in milliseconds, or a `problem`. */
export function periodOf(address) {
  if (address.get("period") !== "dates") return named(address.get("period"));
  const [from, last] = [midnightOf(address.get("first")), midnightOf(address.get("last"))];
  if (!(from <= last)) return { problem: "Choose a first day, and a last day that is not before it." };
  if (last - from >= MOST_DAYS * DAY_MS) return { problem: `Choose at most ${MOST_DAYS} days.` };
  return { from, to: last + DAY_MS };
}

export const daysOf = ({ from, to }) =>
  Array.from({ length: (to - from) / DAY_MS }, (_, place) => from + place * DAY_MS);
