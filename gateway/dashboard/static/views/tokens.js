import { Lasting } from "../actions.js";
import { hrefOf } from "../address.js";
import { h } from "../dom.js";
import { count, label, shortId } from "../format.js";
import { badge, card, empty, heading, loaded, muted, said, when } from "../parts/basics.js";
import { actionBar, actionButton, button } from "../parts/controls.js";
import { link } from "../parts/links.js";
import { PAGE, PAGE_INFO, Pager, table } from "../parts/tables.js";

const TOKENS = `subscription ($after: String) { live { tokens(first: ${PAGE}, after: $after) {
  totalCount nodes { id principal scopes workerId createdBy createdAt expiresAt revokedAt } ${PAGE_INFO}
} } }`;
const DAY = 86_400;
const LIFE = {
  name: "life",
  title: "Expires",
  value: String(30 * DAY),
  options: {
    [3600]: "In an hour",
    [DAY]: "In a day",
    [30 * DAY]: "In 30 days",
    [365 * DAY]: "In a year",
    "": "Never",
  },
};
const SCOPES = {
  READ: "see the fleet and its work",
  WRITE: "register workers, and run as them",
  DISPATCH: "submit tasks, claim and lease",
  DIRECTORY: "set recipients and definitions",
  MODERATE: "pause any worker, and stop any work",
  ADMIN: "drain pools",
  MANAGE_ACCESS: "make tokens, and so act as anyone",
};

async function create(session, mutation, input, life) {
  const expiresInSeconds = life ? Number(life) : null;
  const { secret } = await session.api.mutate(mutation, { ...input, expiresInSeconds }, { fields: "secret" });
  const whose = input.principal ?? `the worker ${input.workerId}`;
  // Browsers give the clipboard only to pages on HTTPS or on this machine.
  const copy = navigator.clipboard && button("Copy", () => navigator.clipboard.writeText(secret));
  return new Lasting([
    h("p", "The token of ", said(whose), " is shown only this once."),
    h("div.inline", h("pre.secret", secret), copy),
  ]);
}

function newToken(session) {
  const grantable = Object.entries(SCOPES).filter(([scope]) => scope === "READ" || session.may(scope));
  const choices = Object.fromEntries(
    grantable.map(([scope, use]) => [scope, h("span", label(scope), muted(`: ${use}`))]),
  );
  return {
    verb: "New token",
    isPrimary: true,
    whyNot: session.may("MANAGE_ACCESS") ? null : "A token for a principal needs the scope MANAGE_ACCESS.",
    dialog: {
      title: "A token for a principal",
      text: "It can have only scopes that your own has.",
      confirm: "Create",
      fields: () => [
        { name: "principal", title: "Principal", hint: "The name under which it acts." },
        LIFE,
        { name: "scopes", title: "Scopes", value: ["READ"], choices },
      ],
    },
    perform: ({ principal, scopes, life }) =>
      create(session, "createToken", { principal: principal.trim(), scopes }, life),
  };
}

const newWorkerToken = (session) => ({
  verb: "New worker token",
  whyNot: session.may("WRITE") ? null : "A token for a worker needs the scope WRITE.",
  dialog: {
    title: "A token for one worker",
    text: "It acts as that worker alone. A person who signs in here with it sees the tasks that are open to them.",
    confirm: "Create",
    fields: () => [{ name: "workerId", title: "Worker's id", hint: "One that you own." }, LIFE],
  },
  perform: ({ workerId, life }) => create(session, "createWorkerToken", { workerId: workerId.trim() }, life),
});

const revoke = (session, live, { id, principal, workerId }) => ({
  verb: "Revoke",
  subject: id,
  dialog: {
    title: `Revoke the token ${shortId(id)} of ${workerId ?? principal}?`,
    text: "This cannot be undone. It stops working within 5 seconds. If you signed in with it, you are signed out.",
  },
  async perform() {
    await session.api.mutate("revokeToken", { id });
    return "The token is revoked.";
  },
});

function stateOf({ revokedAt, expiresAt }) {
  if (revokedAt) return "REVOKED";
  return expiresAt && new Date(expiresAt) <= Date.now() ? "EXPIRED" : "ACTIVE";
}

const columns = (session, live) => ({
  For: ({ id, principal, workerId }) => [
    workerId ? ["Worker ", link(hrefOf("workers", workerId), said(workerId))] : said(principal),
    h("div.small.muted.id", id),
  ],
  Scopes: ({ scopes }) => scopes.map(label).join(", ") || muted("That worker alone"),
  Made: ({ createdAt, createdBy }) => [
    when(createdAt),
    createdBy && h("div.small.muted", "by ", said(createdBy)),
  ],
  Ends: ({ revokedAt, expiresAt }) => when(revokedAt ?? expiresAt) ?? muted("Never"),
  State: (token) => badge(stateOf(token)),
  Action: (token) => stateOf(token) === "ACTIVE" && actionButton(session, revoke(session, live, token)),
});

export function tokensView(session, address) {
  if (!session.may("MANAGE_ACCESS", "WRITE")) {
    const needed = "Seeing them needs the scope MANAGE_ACCESS, or WRITE for those of your own workers.";
    return [heading("Tokens"), card(null, empty("Tokens are hidden from this token", needed))];
  }
  const pager = new Pager(address);
  const live = session.live(TOKENS, { after: pager.after });
  const list = ({ tokens }) =>
    pager.connection(tokens, (rows) => table(rows, columns(session, live)), empty("No tokens"));
  const summary = [
    live.data && `${count(live.data.tokens.totalCount, "token")}, oldest first. `,
    session.may("MANAGE_ACCESS")
      ? "JWTs are not listed."
      : "Without MANAGE_ACCESS, only those of your own workers are listed.",
  ];
  const actions = [session.viewer.hasRegistry && newWorkerToken(session), newToken(session)];
  return [heading("Tokens", summary, actionBar(session, actions)), card(null, loaded(live, list))];
}
