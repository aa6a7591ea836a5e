import { Lasting } from "../actions.js";
import { hrefOf } from "../address.js";
import { h } from "../dom.js";
import { count, label, secondsSince, shortId } from "../format.js";
import { badge, card, empty, heading, loaded, muted, said, when } from "../parts/basics.js";
import { actionBar, actionButton, button } from "../parts/controls.js";
import { link } from "../parts/links.js";
import { PAGE, PAGE_INFO, Pager, table } from "../parts/tables.js";
import { reworded } from "../refusals.js";

const TOKENS = `subscription ($after: String) { live { tokens(first: ${PAGE}, after: $after) {
  totalCount nodes { id principal scopes workerId createdBy createdAt expiresAt revokedAt } ${PAGE_INFO}
} } }`;
const DAY = 86_400;
const LIVES = { [3600]: "In an hour", [DAY]: "In a day", [30 * DAY]: "In 30 days", [365 * DAY]: "In a year" };
const USUAL_LIFE = String(30 * DAY);
const TITLES = { principal: "Principal", scopes: "Scopes", workerId: "Worker's id" };
const SCOPES = {
  READ: "see the fleet and its work",
  WRITE: "register workers, and run as them",
  DISPATCH: "submit tasks, claim and lease",
  DIRECTORY: "set recipients and definitions",
  MODERATE: "pause any worker, and stop any work",
  ADMIN: "drain pools",
  MANAGE_ACCESS: "make tokens, and so act as anyone",
};

/** Offers no lifetime that would end after `latest`, if that is given. */
function lifeField(latest) {
  const fits = ([seconds]) => !latest || seconds <= -secondsSince(latest);
  const lives = Object.fromEntries(Object.entries(LIVES).filter(fits));
  return {
    name: "life",
    title: "Expires",
    value: USUAL_LIFE in lives ? USUAL_LIFE : "",
    options: { ...lives, "": latest ? "When your own token does" : "Never" },
  };
}

async function create(session, mutation, input, life) {
  const expiresInSeconds = life ? Number(life) : null;
  const { secret, token } = await session.api
    .mutate(mutation, { ...input, expiresInSeconds }, { fields: "secret token { expiresAt }" })
    .catch((error) => {
      throw Object.assign(error, { message: reworded(error.message, TITLES) ?? error.message });
    });
  const whose = input.principal ?? `the worker ${input.workerId}`;
  const end = token.expiresAt ? ["It expires on ", when(token.expiresAt), "."] : "It does not expire.";
  // Browsers give the clipboard only to pages on HTTPS or on this machine.
  const copy = navigator.clipboard && button("Copy", () => navigator.clipboard.writeText(secret));
  return new Lasting([
    h("p", "The token of ", said(whose), " is shown only this once. ", end),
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
        { name: "principal", title: TITLES.principal, hint: "The name under which it acts." },
        lifeField(),
        { name: "scopes", title: TITLES.scopes, value: ["READ"], choices },
      ],
    },
    perform: ({ principal, scopes, life }) =>
      create(session, "createToken", { principal: principal.trim(), scopes }, life),
  };
}

const tieToMaker = ({ expiresAt }) => [
  expiresAt && [" It cannot outlast your own token, which expires on ", when(expiresAt), "."],
  " It also ends if your own token is revoked.",
];

function newWorkerToken(session) {
  const isTied = !session.may("MANAGE_ACCESS");
  const life = lifeField(isTied && session.viewer.expiresAt);
  return {
    verb: "New worker token",
    whyNot: session.may("WRITE") ? null : "A token for a worker needs the scope WRITE.",
    dialog: {
      title: "A token for one worker",
      text: [
        "It acts as that worker alone. A person who signs in here with it sees the tasks open to them.",
        isTied && tieToMaker(session.viewer),
      ],
      confirm: "Create",
      fields: () => [{ name: "workerId", title: TITLES.workerId, hint: "One that you own." }, life],
    },
    perform: (typed) => create(session, "createWorkerToken", { workerId: typed.workerId.trim() }, typed.life),
  };
}

const makesTiedTokens = (scopes) => scopes.includes("WRITE") && !scopes.includes("MANAGE_ACCESS");

const revoke = (session, { id, principal, workerId, scopes }) => ({
  verb: "Revoke",
  subject: id,
  dialog: {
    title: `Revoke the token ${shortId(id)} of ${workerId ?? principal}?`,
    text: [
      "This cannot be undone. It stops working within 5 seconds. ",
      makesTiedTokens(scopes) && "Any worker tokens that it made end with it. ",
      "If you signed in with it, you are signed out.",
    ],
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

const columns = (session) => ({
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
  Action: (token) => stateOf(token) === "ACTIVE" && actionButton(session, revoke(session, token)),
});

export function tokensView(session, address) {
  if (!session.may("MANAGE_ACCESS", "WRITE")) {
    const needed = "Seeing them needs the scope MANAGE_ACCESS, or WRITE for those of your own workers.";
    return [heading("Tokens"), card(null, empty("Tokens are hidden from this token", needed))];
  }
  const pager = new Pager(address);
  const live = session.live(TOKENS, { after: pager.after });
  const list = ({ tokens }) =>
    pager.connection(tokens, (rows) => table(rows, columns(session)), empty("No tokens"));
  const summary = [
    live.data && `${count(live.data.tokens.totalCount, "token")}, oldest first. `,
    session.may("MANAGE_ACCESS")
      ? "JWTs are not listed."
      : "Without MANAGE_ACCESS, only those of your own workers are listed.",
  ];
  const actions = [session.viewer.hasRegistry && newWorkerToken(session), newToken(session)];
  return [heading("Tokens", summary, actionBar(session, actions)), card(null, loaded(live, list))];
}
