// A body, an update or a result, as a person reads it.
//
// The page is drawn again every second, so a value gets few elements however large it is. What does not fit in
// them becomes indented text, which is worked out once.

import { h } from "../dom.js";

const MOST_FIELDS = 40;
const MOST_LEVELS = 4;
const MOST_INDENTS = 12;
const BRIEF = { characters: 400, lines: 8 };
/** The limits for a page whose point is to read the content. */
export const ROOMY = { characters: 2000, lines: 24 };

const isNested = (value) => typeof value === "object" && value !== null && !JSON.isRawJSON(value);

function remembered(compute) {
  const known = new WeakMap();
  return (value) => known.get(value) ?? known.set(value, compute(value)).get(value);
}

const keysOf = remembered(Object.keys);
const hasMembers = (value) => isNested(value) && keysOf(value).length > 0;

function* outlineLines(value, level) {
  const indent = "  ".repeat(Math.min(level, MOST_INDENTS));
  for (const [key, member] of Object.entries(value)) {
    const start = indent + (Array.isArray(value) ? "-" : `${key}:`);
    if (hasMembers(member)) {
      yield start;
      yield* outlineLines(member, level + 1);
    } else {
      const text = typeof member === "string" ? member : JSON.stringify(member);
      yield `${start} ${text.replaceAll("\n", `\n${indent}  `)}`;
    }
  }
}

const outline = remembered((value) => [...outlineLines(value, 0)].join("\n"));

function folded(text, { characters, lines }) {
  const excerpt = text.slice(0, characters).split("\n", lines).join("\n");
  const paragraph = (shown) => h("div.text", { dir: "auto" }, shown);
  if (excerpt.length >= text.trimEnd().length) return paragraph(text);
  return h(
    "details.fold",
    h(
      "summary",
      paragraph(`${excerpt.toWellFormed()}…`),
      h("span.when-folded", "Show all"),
      h("span.when-open", "Show less"),
    ),
    paragraph(text),
  );
}

/** A long text unfolds, where it passes its `room`. */
export function content(whole, room = BRIEF) {
  let fieldsLeft = MOST_FIELDS;
  function draw(value, level) {
    if (typeof value === "string" && value) return folded(value, room);
    if (!hasMembers(value)) return h("code", JSON.stringify(value));
    const keys = keysOf(value);
    if (level === MOST_LEVELS || keys.length > fieldsLeft) return folded(outline(value), BRIEF);
    fieldsLeft -= keys.length;
    const member = (key) => draw(value[key], level + 1);
    const item = (key) => h("li", member(key));
    const field = (key) =>
      h(hasMembers(value[key]) ? "div.nested" : "div", h("dt", h("bdi", key)), h("dd", member(key)));
    return Array.isArray(value) ? h("ul", keys.map(item)) : h("dl", keys.map(field));
  }
  return h("div.content", draw(whole, 0));
}
