// Buttons that take no click just after they have come, moved or been uncovered: it was aimed at something else.

import { actionButton } from "./controls.js";

const SETTLING_MS = 1000;
const MOVED = "The page moved as you pressed, so nothing was sent. Look again, and press once more.";

/** When each button, by its name, came to its place on the screen. */
let movedAt = new Map();

const isSettling = (name) => performance.now() - (movedAt.get(name) ?? Infinity) < SETTLING_MS;

/** `name` tells it from all others on the page. Its view must call `watchForMoves`. */
export function steadyButton(session, action, name) {
  const element = actionButton(session, action);
  const start = element.onclick;
  element.onclick = (event) => (isSettling(name) && event.detail < 2 ? session.actions.warn(MOVED) : start(event));
  element.dataset.steady = name;
  if (isSettling(name)) element.setAttribute("aria-disabled", "true");
  return element;
}

function places() {
  const notices = document.querySelector(".dock")?.getBoundingClientRect();
  const placeOf = (element) => {
    const { x, y, bottom } = element.getBoundingClientRect();
    return { x, y, isCovered: notices.height > 0 && bottom > notices.top && y < notices.bottom };
  };
  return new Map([...document.querySelectorAll("[data-steady]")].map((each) => [each, placeOf(each)]));
}

/** Call it as a view draws. Only a drawing counts as a move, so the viewer's own scrolling does not. */
export function watchForMoves(session) {
  const before = places();
  queueMicrotask(() => {
    const [earlier, now] = [movedAt, performance.now()];
    movedAt = new Map();
    for (const [element, { x, y, isCovered }] of places()) {
      const [name, was] = [element.dataset.steady, before.get(element)];
      const hasMoved = !was || Math.hypot(x - was.x, y - was.y) > 2 || (was.isCovered && !isCovered);
      movedAt.set(name, hasMoved ? now : earlier.get(name));
      if (hasMoved) element.setAttribute("aria-disabled", "true");
    }
    if ([...movedAt.values()].includes(now)) setTimeout(session.redraw, SETTLING_MS);
  });
}
