// One measurement: a job as JSON on stdin, its figures as JSON on stdout. A wrong answer ends it with an error.
import { json } from "node:stream/consumers";

import { flow } from "./flow.mjs";
import { measureLive } from "./live.mjs";
import { measureRelations } from "./relations.mjs";
import { measureRequests, requests } from "./requests.mjs";
import { streams } from "./streams.mjs";
import { tasks } from "./tasks.mjs";
import { hangUp } from "./wire.mjs";

const job = await json(process.stdin);
const others = { live: measureLive, relations: measureRelations };
const measure = { ...streams, ...tasks, ...flow, ...others }[job.row];
const figures = await (measure ? measure(job) : measureRequests(job, requests[job.row]));
hangUp();
process.stdout.write(JSON.stringify(figures), () => process.exit());
