// Mercurius on Fastify. Its JIT compiles a document once it has been seen.
import { address, resolvers, typeDefs } from "./registry.mjs";

import Fastify from "fastify";
import mercurius from "mercurius";

const app = Fastify();
await app.register(mercurius, { schema: typeDefs, resolvers, jit: 1, subscription: true });
await app.listen(address);
