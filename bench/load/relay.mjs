// Stands for the network: `node relay.mjs PORT FAR_PORT MS` holds each answer back for a round trip's time.
import { connect, createServer } from "node:net";

const [port, farPort, delay] = process.argv.slice(2).map(Number);

createServer({ noDelay: true }, (near) => {
  const far = connect({ port: farPort, host: "127.0.0.1", noDelay: true });
  const held = [];
  // Timers count whole milliseconds, so they are set to go off half of one early.
  const later = (act) => {
    held.push(act);
    setTimeout(() => held.shift()(), delay - 0.5);
  };
  near.pipe(far);
  far.on("data", (data) => later(() => near.write(data)));
  far.on("close", () => later(() => near.destroy()));
  near.on("close", () => far.destroy());
  for (const socket of [near, far]) socket.on("error", () => socket.destroy());
}).listen(port, "127.0.0.1", () => console.log("listening"));
