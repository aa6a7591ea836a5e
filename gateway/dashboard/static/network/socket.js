// One WebSocket that speaks graphql-transport-ws.

import { parseJson } from "../json.js";
import { ENDPOINT } from "./api.js";

/** `onClose` gets the close event, unless it was `close` that ended the socket. */
export function openSocket(authorization, onMessage, onClose) {
  const socket = new WebSocket(ENDPOINT.replace(/^http/, "ws"), "graphql-transport-ws");
  const send = (message) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify(message));
  socket.onopen = () => send({ type: "connection_init", payload: { authorization } });
  socket.onmessage = (event) => onMessage(parseJson(event.data));
  socket.onclose = onClose;
  const close = () => {
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.close();
  };
  return { send, close };
}

export const whyClosed = (event) => event.reason || "The gateway cannot be reached.";
