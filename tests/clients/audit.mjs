// Prints the result of each GraphQL over HTTP audit.
import { auditServer } from "graphql-http";
import { headers, url } from "./gateway.mjs";

const fetchFn = (target, init) => fetch(target, { ...init, headers: { ...init?.headers, ...headers } });
const results = await auditServer({ url, fetchFn });
console.log(JSON.stringify(results.map(({ name, status, reason }) => ({ name, status, reason }))));
