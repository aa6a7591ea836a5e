// The way to each kind of thing's page, under its name.

import { hrefOf } from "../address.js";
import { h } from "../dom.js";
import { nameOf, shortId, titleOf } from "../format.js";
import { brief } from "./basics.js";

export const link = (href, ...content) => h("a", { href }, content);

export const workerLink = (worker) => link(hrefOf("workers", worker.id), brief(nameOf(worker)));

export const taskLink = (task) => link(hrefOf("tasks", task.id), brief(titleOf(task)));

export const poolLink = (pool) => link(hrefOf("pools", pool.name), brief(pool.name));

export const scheduleLink = (name) => link(hrefOf("schedules", name), brief(name));

export const delegationLink = ({ id }) =>
  h("a.id", { href: hrefOf("delegations", id), title: id }, shortId(id));
