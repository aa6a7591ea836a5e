// The list of webhooks, and the overview's warning about those that deliver nothing.

import { hrefOf } from "../address.js";
import { h } from "../dom.js";
import { count, number } from "../format.js";
import { brief, card, code, command, empty, heading, loaded, said, when } from "../parts/basics.js";
import { actionButton, choice, searchBox } from "../parts/controls.js";
import { link } from "../parts/links.js";
import { Pager, counting, table } from "../parts/tables.js";
import { pauseOrResume, remove, skipAhead } from "./webhook-actions.js";

const WEBHOOKS = "subscription { live { webhooks { id name owner url paused failingSince lastError } } }";
const HEALTH = "subscription { live { webhooks { name failingSince } } }";
const NAMES_SHOWN = 3;
const EXAMPLE = "webhooks put NAME --url URL 'subscription { taskChanges { changes { taskId taskState } } }'";

const isFailing = ({ failingSince }) => failingSince !== null;

/** The rest of a URL may hold a secret, and others may be looking at the screen. */
const originOf = (url) => URL.parse(url)?.origin ?? "Unknown";

function state({ paused, failingSince, lastError }) {
  const [tone, word] = failingSince
    ? ["bad", paused ? "Stopped" : "Failing"]
    : paused
      ? ["warn", "Paused"]
      : ["good", "Active"];
  return [
    h("div.inline", h(`span.badge.${tone}`, word), failingSince && h("span.muted", "since ", when(failingSince))),
    lastError && h("div.small", said(lastError.replace("Resume it with `after`.", "Skip ahead to go on."))),
  ];
}

const columns = (session) => ({
  Webhook: ({ name, owner }) => [h("strong", said(name)), h("div.small.muted", "of ", brief(owner))],
  Receiver: ({ url }) => code(originOf(url)),
  State: state,
  Actions: (webhook) =>
    h(
      "div.actions",
      [pauseOrResume, (webhook.paused || isFailing(webhook)) && skipAhead, remove]
        .filter(Boolean)
        .map((action) => actionButton(session, action(session, webhook))),
    ),
});

export function webhooksView(session, address) {
  const live = session.live(WEBHOOKS);
  const search = address.get("search").trim().toLowerCase();
  const onlyFailing = address.get("state") === "FAILING";
  const none =
    search || onlyFailing
      ? empty("No webhook matches")
      : empty("No webhooks", h("p", "A webhook posts changes to your backend."), command(EXAMPLE, "DISPATCH"));
  // By name, so that a webhook which begins to fail moves no button.
  const list = ({ webhooks }) =>
    new Pager(address).whole(
      webhooks.filter((each) => each.name.toLowerCase().includes(search) && (!onlyFailing || isFailing(each))),
      (rows) => table(rows, columns(session)),
      none,
    );
  const summary = live.data
    ? [
        `${count(live.data.webhooks.length, "webhook")}, `,
        `${number(live.data.webhooks.filter(isFailing).length)} failing or stopped.`,
        !session.may("MODERATE") && " Seeing other principals' needs the scope MODERATE.",
      ]
    : counting(live);
  return [
    heading("Webhooks", summary),
    h(
      "div.filters",
      searchBox(address, "Search by name"),
      choice(address, "state", "State", { "": "Any state", FAILING: "Cannot deliver" }),
    ),
    card(null, loaded(live, list)),
  ];
}

/** Null while all is well. */
export function failingWebhooks(session) {
  const failing = session.live(HEALTH).data?.webhooks.filter(isFailing) ?? [];
  if (!failing.length) return null;
  const names = failing.slice(0, NAMES_SHOWN).map(({ name }, place) => [place > 0 && ", ", brief(name)]);
  return h(
    "p.alert.bad",
    { role: "alert", "data-key": "webhooks" },
    `${count(failing.length, "webhook")} cannot deliver: `,
    names,
    failing.length > NAMES_SHOWN ? " and others. " : ". ",
    link(hrefOf("webhooks", null, { state: "FAILING" }), "See why"),
  );
}
