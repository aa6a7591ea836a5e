// The list of throttles.

import { h } from "../dom.js";
import { count, number } from "../format.js";
import { badge, brief, card, empty, heading, loaded, muted, said } from "../parts/basics.js";
import { actionBar, actionButton, searchBox } from "../parts/controls.js";
import { Pager, counting, table } from "../parts/tables.js";
import { LIMITS, rateText } from "../parts/throttles.js";
import { create, edit, pauseOrResume, remove } from "./throttle-actions.js";

const THROTTLES = `subscription ($key: String) { live {
  throttles { id name ${LIMITS} running(key: $key) queued(key: $key) }
} }`;

function limitsOf({ maxRunning, rate }) {
  const limits = [
    maxRunning > 0 && h("div", `${number(maxRunning)} at once`),
    maxRunning === 0 && h("div", badge("PAUSED")),
    rate && h("div", rateText(rate)),
  ];
  return limits.some(Boolean) ? limits : muted("None");
}

function columns(session, live) {
  const actionsFor = (throttle) => {
    const current = () => live.data?.throttles.find(({ id }) => id === throttle.id) ?? throttle;
    return [edit(session, current), pauseOrResume(session, throttle), remove(session, throttle)];
  };
  return {
    Throttle: ({ name }) => h("strong", said(name)),
    Limits: limitsOf,
    Running: ({ running }) => number(running),
    Queued: ({ queued }) => number(queued),
    Actions: (throttle) =>
      h(
        "div.actions",
        actionsFor(throttle).map((action) => actionButton(session, action)),
      ),
  };
}

const keyBox = (address) =>
  h("input", {
    type: "search",
    "aria-label": "Key",
    placeholder: "Count one key, such as a customer",
    value: address.get("key"),
    oninput: (event) => address.filter({ key: event.target.value }),
  });

export function throttlesView(session, address) {
  const [key, search] = [address.get("key"), address.get("search").trim().toLowerCase()];
  const live = session.live(THROTTLES, { key: key || null });
  const none = search
    ? empty("No throttle matches")
    : empty("No throttles", "A throttle bounds how many of the tasks that name it run at once, or how fast they begin.");
  const list = ({ throttles }) =>
    new Pager(address).whole(
      throttles.filter(({ name }) => name.toLowerCase().includes(search)),
      (rows) => table(rows, columns(session, live)),
      none,
    );
  const counted = key ? ["The counts are for the key ", brief(key), "."] : "The counts are over all keys.";
  const summary = live.data
    ? [`${count(live.data.throttles.length, "throttle")}. Limits hold for each key by itself. `, counted]
    : counting(live);
  return [
    heading("Throttles", summary, actionBar(session, [create(session)])),
    h("div.filters", searchBox(address, "Search by name"), keyBox(address)),
    card(null, loaded(live, list)),
  ];
}
