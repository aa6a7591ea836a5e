// Throttles in words: their limits, the tasks that name them, and their changes.

import { hrefOf } from "../address.js";
import { h } from "../dom.js";
import { count, label, number } from "../format.js";
import { brief, chips, muted, when } from "./basics.js";
import { link } from "./links.js";

export const THROTTLE_USE = "{ name key }";
export const LIMITS = "maxRunning rate { count perSeconds }";

function windowText(seconds) {
  if (seconds < 120 || seconds % 60) return `${number(seconds)} s`;
  return seconds % 3600 ? `${number(seconds / 60)} min` : `${number(seconds / 3600)} h`;
}

export const rateText = (rate) => `${count(rate.count, "start")} in any ${windowText(rate.perSeconds)}`;

export function limitsText({ maxRunning, rate }) {
  const atOnce = maxRunning === 0 ? "paused" : maxRunning && `${number(maxRunning)} at once`;
  return [atOnce, rate && rateText(rate)].filter(Boolean).join(", ") || "no limits";
}

export const throttleLink = ({ name, key }) => link(hrefOf("throttles", null, { search: name, key }), brief(name));

export const throttleChips = (uses) =>
  chips(uses.map((use) => h("span", throttleLink(use), use.key !== null && [muted(" for "), brief(use.key)])));

/** `limits` are the throttle's, once they are known. */
export function whyThrottled({ throttle: use, until }, limits) {
  const holder = ["The throttle ", throttleLink(use), " holds it back"];
  const opening = [holder, use.key !== null && [", for the key ", brief(use.key)], ". "];
  if (until) return [opening, limits?.rate && `It allows ${rateText(limits.rate)}. `, "It has room at ", when(until), "."];
  if (limits?.maxRunning === 0) return [holder, ". It is paused, until someone resumes it."];
  return [opening, limits?.maxRunning && `It allows ${number(limits.maxRunning)} at once, so a run must end first.`];
}

export function tellThrottle({ throttleName: name, throttleAction, key, until }) {
  const tasks = key === null ? "tasks" : ["the tasks of ", brief(key)];
  const words = {
    PUT: "Limits set",
    LIMITED: ["Holds back ", tasks, until && [" until ", when(until)]],
    FREED: ["Has room again for ", tasks],
  };
  return [["Throttle ", throttleLink({ name, key })], h("span", words[throttleAction] ?? label(throttleAction))];
}
