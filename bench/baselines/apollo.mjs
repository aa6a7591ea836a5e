// Apollo Server on Express, with graphql-ws for subscriptions, as Apollo's manual sets them up.
import { address, resolvers, typeDefs } from "./registry.mjs";

import { createServer } from "node:http";
import { ApolloServer } from "@apollo/server";
import { ApolloServerPluginCacheControlDisabled } from "@apollo/server/plugin/disabled";
import { expressMiddleware } from "@as-integrations/express5";
import { makeExecutableSchema } from "@graphql-tools/schema";
import express from "express";
import { useServer } from "graphql-ws/use/ws";
import { WebSocketServer } from "ws";

const schema = makeExecutableSchema({ typeDefs, resolvers });
// Cache control wraps every field, and nothing here may be cached.
const apollo = new ApolloServer({ schema, plugins: [ApolloServerPluginCacheControlDisabled()] });
await apollo.start();

const app = express().disable("etag").use("/graphql", express.json(), expressMiddleware(apollo));
const server = createServer({ keepAliveTimeout: 75_000 }, app);
useServer({ schema }, new WebSocketServer({ server, path: "/graphql" }));
server.listen(address);
