// Keeps a table of the workers that cannot bid, sorted by name, through restarts and dead links.
//
//   npm install @apollo/client graphql@16 graphql-ws rxjs ws
//   MUSTER_URL=http://127.0.0.1:8080/graphql MUSTER_TOKEN=... node apollo_dashboard.mjs
import { ApolloClient, ApolloLink, gql, InMemoryCache } from "@apollo/client";
import { RetryLink } from "@apollo/client/link/retry";
import { GraphQLWsLink } from "@apollo/client/link/subscriptions";
import { createClient } from "graphql-ws";
import NodeWebSocket from "ws";

// Each answer is the whole table: the gateway filters and sorts it.
// Apollo warns when a list such as `labels` shrinks, unless its field policy is `merge: false`. It also warns
// when operations select different fields of an object with no `id`, unless its type policy is `merge: true`.
const BLOCKED_WORKERS = gql`
  subscription BlockedWorkers {
    live {
      workers(filter: { canBid: false }, orderBy: DISPLAY_NAME, first: 20) {
        nodes { id displayName eligibility { reason } }
      }
    }
  }
`;
const PING_MS = 5000;
const TOKEN_REFUSED = 4403;

const { MUSTER_URL: url, MUSTER_TOKEN: token } = process.env;
if (!url || !token) stop("Set MUSTER_URL and MUSTER_TOKEN.");

// Leave this out in a browser. Without a listener, `ws` throws when a handshake is given up.
globalThis.WebSocket = class extends NodeWebSocket {
  constructor(...args) {
    super(...args);
    this.on("error", () => {});
  }
};

let closeCode;
let watchdog;
const socket = createClient({
  url: url.replace(/^http/, "ws"),
  connectionParams: { authorization: `Bearer ${token}` },
  keepAlive: PING_MS,
  retryAttempts: 0, // RetryLink does it, since that also sees a busy gateway's errors.
  on: { connecting: restartWatchdog, message: restartWatchdog, closed: ({ code }) => (closeCode = code) },
});
const retry = new RetryLink({ delay: { max: 5000 }, attempts: { max: Infinity, retryIf: shouldRetry } });
const apollo = new ApolloClient({
  cache: new InMemoryCache(),
  link: ApolloLink.from([retry, new GraphQLWsLink(socket)]),
});

apollo.subscribe({ query: BLOCKED_WORKERS }).subscribe(({ data, error }) => {
  if (error) stop(closeCode === TOKEN_REFUSED ? `MUSTER_TOKEN was refused. ${error.message}` : error.message);
  console.clear();
  console.table(data.live.workers.nodes.map(toRow));
});

function toRow({ id, displayName, eligibility }) {
  return { id, name: displayName, reason: eligibility.reason };
}

// graphql-ws pings, but never misses a pong. `close` would wait for an answer; `terminate` does not.
function restartWatchdog() {
  clearTimeout(watchdog);
  watchdog = setTimeout(() => socket.terminate(), 2 * PING_MS);
}

// Trying again cannot cure a refused token or a wrong query.
function shouldRetry(error) {
  const code = error.errors?.[0].extensions?.code;
  const willPass = code ? ["UNAVAILABLE", "OVERLOADED"].includes(code) : closeCode !== TOKEN_REFUSED;
  if (willPass) console.error(`Reconnecting: ${error.message}`);
  return willPass;
}

function stop(message) {
  console.error(message);
  process.exit(1);
}
