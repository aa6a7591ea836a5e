// The sections, and what stands around each view.

import { hrefOf } from "./address.js";
import { h } from "./dom.js";
import { clock } from "./format.js";
import { said } from "./parts/basics.js";
import { button } from "./parts/controls.js";
import { dialog, notices } from "./parts/dialog.js";
import { delegationView } from "./views/delegation.js";
import { delegationsView } from "./views/delegations.js";
import { deskView } from "./views/desk.js";
import { feedView } from "./views/feed.js";
import { overviewView } from "./views/overview.js";
import { poolView } from "./views/pool.js";
import { poolsView } from "./views/pools.js";
import { queuesView } from "./views/queues.js";
import { scheduleView, schedulesView } from "./views/schedules.js";
import { taskView } from "./views/task.js";
import { tasksView } from "./views/tasks.js";
import { throttlesView } from "./views/throttles.js";
import { tokensView } from "./views/tokens.js";
import { usageView } from "./views/usage.js";
import { webhooksView } from "./views/webhooks.js";
import { workerView } from "./views/worker.js";
import { workersView } from "./views/workers.js";

// A view is a function of the session and the address, and is called for each drawing.
const OF_THE_REGISTRY = {
  overview: { title: "Overview", list: overviewView },
  tasks: { title: "Tasks", list: tasksView, item: taskView },
  queues: { title: "Queues", list: queuesView },
  throttles: { title: "Throttles", list: throttlesView },
  schedules: { title: "Schedules", list: schedulesView, item: scheduleView },
  workers: { title: "Workers", list: workersView, item: workerView },
  delegations: { title: "Delegations", list: delegationsView, item: delegationView },
  usage: { title: "Usage", list: usageView },
};
const ALWAYS = {
  pools: { title: "Pools", list: poolsView, item: poolView },
  feed: { title: "Live feed", list: feedView },
  webhooks: { title: "Webhooks", list: webhooksView },
  tokens: { title: "Tokens", list: tokensView },
};
const OF_A_WORKER = { desk: { title: "My tasks", list: deskView } };

export const sectionsOf = (viewer) =>
  viewer.workerId ? OF_A_WORKER : { ...(viewer.hasRegistry && OF_THE_REGISTRY), ...ALWAYS };

function status({ trouble, isConnected }) {
  if (trouble) return h("span.badge.bad", { role: "status" }, isConnected ? "Stalled" : "Disconnected");
  return h(
    `span.badge.${isConnected ? "good" : "plain"}`,
    { role: "status" },
    isConnected ? "Live" : "Connecting",
  );
}

function sidebar(session, address, signOut) {
  const { viewer } = session;
  const link = ([name, { title }]) =>
    h("a", { href: hrefOf(name), "aria-current": name === address.section && "page" }, title);
  return h(
    "aside",
    button("Skip to the page", () => document.querySelector("main").focus(), { class: "skip" }),
    h("a.brand", { href: "#/" }, h("img", { src: "static/icon.svg", alt: "" }), "Muster"),
    h(
      "nav",
      { "aria-label": "Sections" },
      Object.entries(sectionsOf(viewer)).map(link),
      h("a", { href: "graphql" }, "GraphiQL"),
    ),
    !viewer.hasRegistry &&
      h("p.small.muted", "This gateway's worker registry is off, so it has no workers or tasks."),
    h(
      "footer",
      status(session),
      h(
        "div.who",
        h("strong", said(viewer.workerId ?? viewer.principal)),
        h("div.muted", `Tenant ${viewer.tenant}`),
      ),
      button("Sign out", signOut),
    ),
  );
}

function banners({ trouble, pulse, actions, redraw }) {
  const dismissGap = () => {
    pulse.gap = null;
    redraw();
  };
  return h(
    "div.banners",
    { "aria-live": "polite" },
    trouble && h("p.alert.bad", `${trouble} This page may be out of date, and keeps trying.`),
    pulse.gap &&
      h(
        "div.alert.notice.warn",
        { "data-key": "gap" },
        h("div", `A gap, noticed at ${clock(pulse.gap.at)}. ${pulse.gap.text}`),
        button("Dismiss", dismissGap),
      ),
    notices(actions),
  );
}

/** A view's selection bar shares the foot of the screen with the banners, so neither covers the other. */
function docked(content, session) {
  const parts = [content].flat();
  const bar = parts.find((part) => part?.classList?.contains("selection"));
  return [parts.filter((part) => part !== bar), h("div.dock", banners(session), bar)];
}

export function frame(session, address, signOut) {
  const section = sectionsOf(session.viewer)[address.section];
  const view = (address.id && section.item) || section.list;
  document.title = `${section.title} · Muster`;
  return h(
    "div.frame",
    sidebar(session, address, signOut),
    h("main", { tabindex: -1, "data-key": address.path }, docked(view(session, address), session)),
    session.actions.asking && dialog(session.actions),
  );
}
