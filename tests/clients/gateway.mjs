// The gateway under test, as the pytest module names it.
import { createClient } from "graphql-ws";
import WebSocket from "ws";

globalThis.WebSocket = WebSocket; // Node 20 has none, and Apollo needs it to report an error.

export const url = process.env.MUSTER_URL;
export const headers = { authorization: `Bearer ${process.env.MUSTER_TOKEN}` };

export function socketClient() {
  return createClient({
    url: url.replace(/^http/, "ws"),
    connectionParams: headers,
    retryAttempts: 0,
  });
}
