// Each library behind the same three calls. A result is `{data}`, or `{errors}` with the gateway's errors.
import { ApolloClient, ApolloLink, gql, HttpLink, InMemoryCache } from "@apollo/client";
import { GraphQLWsLink } from "@apollo/client/link/subscriptions";
import { cacheExchange, Client, fetchExchange, subscriptionExchange } from "@urql/core";
import { createClient as createSseClient } from "graphql-sse";
import { headers, socketClient, url } from "./gateway.mjs";

function overOneTransport(client) {
  const once = (query, variables) =>
    new Promise((next, reject) => {
      const error = (errors) => (Array.isArray(errors) ? next({ errors }) : reject(errors));
      client.subscribe({ query, variables }, { next, error, complete: () => reject(new Error("No result")) });
    });
  return {
    query: once,
    mutate: once,
    subscribe: (query, variables, next) =>
      client.subscribe({ query, variables }, { next, error: (errors) => next({ errors }), complete() {} }),
  };
}

function apollo() {
  const client = new ApolloClient({
    cache: new InMemoryCache(),
    link: ApolloLink.split(
      ({ operationType }) => operationType === "subscription",
      new GraphQLWsLink(socketClient()),
      new HttpLink({ uri: url, headers }),
    ),
  });
  const result = ({ data, error }) => ({ data, errors: error && (error.errors ?? [error]) });
  return {
    query: (text, variables) => client.query({ query: gql(text), variables, errorPolicy: "all" }).then(result),
    mutate: (text, variables) => client.mutate({ mutation: gql(text), variables }).then(result),
    subscribe(text, variables, next) {
      const stream = client.subscribe({ query: gql(text), variables }).subscribe((each) => next(result(each)));
      return () => stream.unsubscribe();
    },
  };
}

function urql() {
  const socket = socketClient();
  const forwardSubscription = (request) => ({
    subscribe: (sink) => ({ unsubscribe: socket.subscribe(request, sink) }),
  });
  const client = new Client({
    url,
    fetchOptions: { headers },
    exchanges: [cacheExchange, fetchExchange, subscriptionExchange({ forwardSubscription })],
  });
  const result = ({ data, error }) => ({ data, errors: error && (error.networkError ?? error.graphQLErrors) });
  return {
    query: (text, variables) => client.query(text, variables).then(result),
    mutate: (text, variables) => client.mutation(text, variables).then(result),
    subscribe: (text, variables, next) =>
      client.subscription(text, variables).subscribe((each) => next(result(each))).unsubscribe,
  };
}

export const libraries = {
  "graphql-ws": () => overOneTransport(socketClient()),
  "graphql-sse": () => overOneTransport(createSseClient({ url, headers, retryAttempts: 0 })),
  apollo,
  urql,
};
