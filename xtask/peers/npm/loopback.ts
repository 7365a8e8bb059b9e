// Loaded before a peer with `node --import`. The official peers listen on every interface, and do
// not say which port they got. This binds each to a free port on loopback, and prints the port.

import { type AddressInfo, Server } from "node:net";

// Node's `listen` binds later when it is given a host, and these peers read their address at once.
// So the host is set in the step that binds.
const binding = Server.prototype as unknown as {
  _listen2(this: Server, host: string, port: number, family: number): void;
};
const bind = binding._listen2;

binding._listen2 = function (): void {
  bind.call(this, "127.0.0.1", 0, 4);
  console.log(`listening on ${(this.address() as AddressInfo).port}`);
};
