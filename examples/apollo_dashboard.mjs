// Prints whether each worker can bid, then every change, with none lost or repeated when the socket drops.
//
//   npm install @apollo/client graphql@16 graphql-ws rxjs ws
//   MUSTER_URL=http://127.0.0.1:8080/graphql MUSTER_TOKEN=... node apollo_dashboard.mjs
import { ApolloClient, ApolloLink, CombinedGraphQLErrors, gql, HttpLink, InMemoryCache } from "@apollo/client";
import { GraphQLWsLink } from "@apollo/client/link/subscriptions";
import { createClient } from "graphql-ws";
import { defer, retry, tap, throwError, timer } from "rxjs";
import WebSocket from "ws";

globalThis.WebSocket = WebSocket; // Browsers have their own.

const WORKERS = gql`
  query Workers($after: String) {
    workers(first: 100, after: $after) {
      nodes { id eligibility { canBid reason } }
      pageInfo { hasNextPage endCursor }
      asOf
    }
  }
`;
const READINESS = gql`
  subscription Readiness($after: Cursor) {
    readinessChanges(after: $after) {
      cursor
      changes { workerId eligibility { canBid reason } }
    }
  }
`;
const TOKEN_REFUSED = 4403;

const { MUSTER_URL: url, MUSTER_TOKEN: token } = process.env;
if (!url || !token) throw new Error("Set MUSTER_URL and MUSTER_TOKEN.");
const headers = { authorization: `Bearer ${token}` };

let closeCode;
const socket = createClient({
  url: url.replace(/^http/, "ws"),
  connectionParams: headers,
  // Its own retry would send the first cursor again, and so replay every change since.
  retryAttempts: 0,
  on: { closed: (event) => (closeCode = event.code) },
});
const apollo = new ApolloClient({
  cache: new InMemoryCache(),
  link: ApolloLink.split(
    ({ operationType }) => operationType === "subscription",
    new GraphQLWsLink(socket),
    new HttpLink({ uri: url, headers }),
  ),
});

function show(workerId, { canBid, reason }) {
  console.log(`${workerId}: ${canBid ? "can bid" : reason}`);
}

let cursor;
let page;
do {
  const variables = { after: page?.pageInfo.endCursor };
  page = (await apollo.query({ query: WORKERS, variables })).data.workers;
  cursor ??= page.asOf; // The first page's, so that changes made while paging are not missed.
  for (const { id, eligibility } of page.nodes) show(id, eligibility);
} while (page.pageInfo.hasNextPage);

// `defer` reads the cursor afresh on each attempt.
defer(() => apollo.subscribe({ query: READINESS, variables: { after: cursor } }))
  .pipe(
    tap(({ data, error }) => {
      if (error) throw error;
      for (const { workerId, eligibility } of data.readinessChanges.changes) show(workerId, eligibility);
      cursor = data.readinessChanges.cursor;
    }),
    retry({ delay: (error) => (isFinal(error) ? throwError(() => error) : timer(1000)) }),
  )
  .subscribe({
    error(error) {
      console.error(error.message);
      process.exit(1);
    },
  });

// Trying again cannot cure a refused token, or an error such as CURSOR_EXPIRED.
function isFinal(error) {
  if (!CombinedGraphQLErrors.is(error)) return closeCode === TOKEN_REFUSED;
  return !["UNAVAILABLE", "OVERLOADED"].includes(error.errors[0].extensions?.code);
}
