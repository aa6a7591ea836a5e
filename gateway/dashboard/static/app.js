// Signs in and out, and draws the page whenever anything has changed.

import { ADDRESS_CHANGED, Address } from "./address.js";
import { h, patch } from "./dom.js";
import { forgetDrafts } from "./drafts.js";
import { frame, sectionsOf } from "./frame.js";
import { Session, identify } from "./session.js";
import { forgetTokens, keepToken, keepTokenFromLink, keptToken } from "./token.js";
import { Census } from "./views/chart.js";
import { askToSignOut } from "./views/desk-actions.js";
import { Desk } from "./views/desk-heartbeat.js";
import { signInPage, waitingPage } from "./views/sign-in.js";

const RETRY_MS = 2000;
const TICK_MS = 1000;

let session = null;
/** Stands for the sign-in that is under way. */
let attempt = null;
let problem = null;
let drawnPath = null;
let isDrawDue = false;

function redraw() {
  if (isDrawDue) return;
  isDrawDue = true;
  requestAnimationFrame(() => {
    isDrawDue = false;
    draw();
  });
}

function draw() {
  if (!session) return show(attempt ? waitingPage(problem, () => signOut()) : signInPage(signIn, problem));
  const sections = sectionsOf(session.viewer);
  const address = new Address((asked) => (Object.hasOwn(sections, asked) ? asked : Object.keys(sections)[0]));
  const hasMoved = drawnPath !== null && drawnPath !== address.path;
  drawnPath = address.path;
  if (hasMoved) session.leaveView();
  session.actions.follow(address);
  show(frame(session, address, () => (session.desk ? askToSignOut(session, leaveDesk) : signOut())));
  session.endDrawing();
  if (hasMoved) {
    document.querySelector("main").focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

function show(page) {
  // Closing it, and not just removing it, gives the focus back to the button that opened it.
  if (!page.querySelector("dialog")) closeDialog();
  const focused = document.activeElement;
  patch(document.getElementById("app"), h("div", { id: "app" }, page));
  if (!focused.isConnected) document.querySelector("main").focus({ preventScroll: true });
  const opening = document.querySelector("dialog:not([open])");
  opening?.showModal();
  opening?.querySelector("input:focus")?.select();
}

function closeDialog() {
  const dialog = document.querySelector("dialog");
  if (!dialog) return;
  dialog.onclose = null;
  dialog.close();
}

function signIn(typed) {
  keepToken(typed.trim().replace(/^Bearer\s+/i, ""));
  resume();
}

/** Opens a session with the kept token. Only the gateway's own word that it is bad makes the tab forget it. */
async function resume() {
  leave();
  const token = keptToken();
  if (token === null) return draw();
  if (!/^[!-~]+$/.test(token))
    return signOut("That is not a token. Paste the whole of it, and nothing else.");
  const mine = (attempt = Symbol());
  while (attempt === mine) {
    draw();
    try {
      const viewer = await identify(token);
      if (attempt === mine) enter(token, viewer);
    } catch (error) {
      if (attempt !== mine) return;
      // A JWT that grants no scope is forbidden, and trying again cannot help it.
      if (["UNAUTHENTICATED", "FORBIDDEN"].includes(error.code)) return signOut(error.message);
      problem = error.message;
      draw();
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

function enter(token, viewer) {
  leave();
  session = new Session(token, viewer, {
    redraw,
    onRefused: () => signOut("Your token has expired or been revoked."),
    onOutdated: resume,
  });
  if (viewer.workerId) session.desk = new Desk(session);
  else if (viewer.hasRegistry) session.census = new Census(session);
  draw();
}

function leave() {
  session?.close();
  session = attempt = problem = drawnPath = null;
}

/** `why` explains a forced sign-out, which keeps the viewer's drafts for their return. */
function signOut(why = null) {
  leave();
  if (why === null) forgetDrafts();
  forgetTokens();
  problem = why;
  draw();
}

/** The tab forgets the token at once, even if the gateway cannot be told that the person has gone. */
function leaveDesk() {
  session.desk.leave().catch((error) => {
    if (session || attempt) return;
    problem = `You are signed out, but may still count as available or hold work. ${error.message}`;
    draw();
  });
  signOut();
}

addEventListener("hashchange", () => (keepTokenFromLink() ? resume() : draw()));
addEventListener(ADDRESS_CHANGED, draw);
// The browser may keep this page whole, and show it again on Back after another page has signed out.
addEventListener("pagehide", () => {
  leave();
  show(h("main"));
});
addEventListener("pageshow", (event) => event.persisted && resume());
// Ages grow by themselves.
setInterval(() => session && redraw(), TICK_MS);

keepTokenFromLink();
resume();
