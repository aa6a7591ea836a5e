// Values as people read them.

const SPECIAL_LABELS = { AI_AGENT: "AI agent", UNPINNED_DEFINITION: "Unpinned", REPINNED: "Re-pinned" };
const VISIBLE = /[^\s\p{C}\p{Default_Ignorable_Code_Point}]/u;

export const label = (name) =>
  SPECIAL_LABELS[name] ?? name[0] + name.slice(1).toLowerCase().replaceAll("_", " ");

export const number = (value) => (typeof value === "string" ? BigInt(value) : value).toLocaleString();

export const count = (many, noun) => `${number(many)} ${noun}${many === 1 ? "" : "s"}`;

/** Only all is 100%, and only none is 0%. */
export function percent(part, whole) {
  const exact = (100 * part) / whole;
  if (part > 0 && exact < 1) return exact < 0.1 ? "under 0.1%" : `${number(Math.round(10 * exact) / 10)}%`;
  if (part < whole && exact > 99) return `${number(Math.floor(10 * exact) / 10)}%`;
  return `${Math.round(exact)}%`;
}

export const clock = (instant) => new Date(instant).toLocaleTimeString([], { hourCycle: "h23" });

export function moment(instant) {
  const date = new Date(instant);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return `${date.toLocaleDateString([], { day: "numeric", month: "short", year })}, ${clock(date)}`;
}

export function duration(seconds) {
  const whole = Math.max(Math.floor(seconds), 0);
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  if (whole < 48 * 3600) return `${Math.floor(whole / 3600)} h ${Math.floor(whole / 60) % 60} min`;
  return `${number(Math.floor(whole / 86_400))} d ${Math.floor(whole / 3600) % 24} h`;
}

export const secondsSince = (instant) => (Date.now() - new Date(instant)) / 1000;

/** The prefix and the random end of one of Muster's own ids. */
export const shortId = (id) => `${id.slice(0, 4)}…${id.slice(-6)}`;

/** Null for a text that would show as nothing. */
export const visible = (text) => (text && VISIBLE.test(text) ? text : null);

export const nameOf = (worker) =>
  visible(worker.displayName) ?? visible(worker.id) ?? JSON.stringify(worker.id);

export const titleOf = (task) => visible(task.title) ?? shortId(task.id);

export const labelText = ({ key, value }) => `${key}=${value}`;
