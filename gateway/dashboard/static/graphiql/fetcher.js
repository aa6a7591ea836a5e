// How GraphiQL calls the gateway. Its own fetcher rounds long integers, and retries a refused token in silence.

import { post } from "../network/api.js";
import { openSocket, whyClosed } from "../network/socket.js";
import { keptToken } from "../token.js";

/** An observable, as GraphiQL takes one. */
const stream = (operation, authorization) => ({
  subscribe(observer) {
    const end = (errors) => {
      if (errors) observer.next({ errors });
      socket.close();
      observer.complete();
    };
    const receive = ({ type, payload }) => {
      if (type === "connection_ack") socket.send({ type: "subscribe", id: "1", payload: operation });
      if (type === "next") observer.next(payload);
      if (type === "error" || type === "complete") end(payload);
    };
    const socket = openSocket(authorization, receive, (event) => end([{ message: whyClosed(event) }]));
    return { unsubscribe: socket.close };
  },
});

function isSubscription({ query, operationName }) {
  const { getOperationAST, parse } = GraphiQL.GraphQL;
  try {
    return getOperationAST(parse(query), operationName)?.operation === "subscription";
  } catch {
    return false; // The gateway says what is wrong with it.
  }
}

/** An Authorization in the Headers pane wins over the kept token, which is never put on the screen. */
export function fetcher(operation, options) {
  const headers = new Headers(options?.headers);
  const token = keptToken();
  if (token && !headers.has("authorization")) headers.set("authorization", `Bearer ${token}`);
  return isSubscription(operation)
    ? stream(operation, headers.get("authorization"))
    : post(operation, headers);
}
