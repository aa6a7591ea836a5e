// How a task names its throttles.

import { hrefOf } from "../address.js";
import { h } from "../dom.js";
import { brief, chips, muted } from "./basics.js";
import { link } from "./links.js";

export const THROTTLE_USE = "{ name key }";

export const throttleLink = ({ name, key }) => link(hrefOf("throttles", null, { search: name, key }), brief(name));

export const throttleChips = (uses) =>
  chips(uses.map((use) => h("span", throttleLink(use), use.key !== null && [muted(" for "), brief(use.key)])));
