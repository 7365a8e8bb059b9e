// A real OAuth2 issuer on loopback: `issuer.ts SECONDS` gives JWT access tokens that last so long.
// A token's audience is the `resource` that was asked for, or else `tools`. Tests steer it with:
//
//   POST /control/secret?id=ID        makes the body the client's only secret
//   POST /control/key?id=ID&alg=ALG   gives the client a new key with the `kid` ID, as PEM
//   POST /control/requests            answers with the number of token requests so far
//   POST /control/revoked             answers with the number of log-ins that have been revoked
//   POST /control/issued              answers with each code and token of a log-in, one to a line
//
// A client that registers itself can log anyone in. Its refresh tokens rotate, and using one twice
// revokes the log-in.

import { generateKeyPairSync, type KeyObject } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import Provider, { type Adapter, type AdapterPayload } from "oidc-provider";

const DEFAULT_RESOURCE = "urn:example:tools";
const lifetime = Number(process.argv[2]);
const records = new Map<string, AdapterPayload>();
const issued: string[] = [];
let tokenRequests = 0;
let revoked = 0;

// Clients that are read from storage can change while the issuer runs; configured ones cannot.
function storage(model: string): Adapter {
  const where = (test: (payload: AdapterPayload) => boolean): [string, AdapterPayload][] =>
    [...records].filter(([key, payload]) => key.startsWith(`${model}:`) && test(payload));
  return {
    upsert: async (id, payload) => void records.set(`${model}:${id}`, payload),
    find: async (id) => records.get(`${model}:${id}`),
    destroy: async (id) => void records.delete(`${model}:${id}`),
    consume: async (id) => {
      Object.assign(records.get(`${model}:${id}`) ?? {}, { consumed: Date.now() / 1000 });
    },
    findByUid: async (uid) => where((it) => it.uid === uid)[0]?.[1],
    findByUserCode: async (code) => where((it) => it.userCode === code)[0]?.[1],
    revokeByGrantId: async (grant) => {
      for (const [key] of where((it) => it.grantId === grant)) {
        records.delete(key);
      }
    },
  };
}

function register(id: string, credentials: AdapterPayload): void {
  const grants = { grant_types: ["client_credentials"], response_types: [], redirect_uris: [] };
  records.set(`Client:${id}`, { client_id: id, ...grants, ...credentials });
}

function newKey(algorithm: string | null): { publicKey: KeyObject; privateKey: KeyObject } {
  switch (algorithm) {
    case "ES256":
      return generateKeyPairSync("ec", { namedCurve: "P-256" });
    case "EdDSA":
      return generateKeyPairSync("ed25519");
    default:
      return generateKeyPairSync("rsa", { modulusLength: 2048 });
  }
}

async function control(url: URL, request: IncomingMessage): Promise<string> {
  const id = url.searchParams.get("id") ?? "";
  switch (url.pathname) {
    case "/control/secret":
      register(id, { client_secret: await text(request) });
      return "";
    case "/control/key": {
      const { publicKey, privateKey } = newKey(url.searchParams.get("alg"));
      const keys = [{ ...publicKey.export({ format: "jwk" }), kid: id }];
      register(id, { token_endpoint_auth_method: "private_key_jwt", jwks: { keys } });
      return privateKey.export({ format: "pem", type: "pkcs8" }).toString();
    }
    case "/control/revoked":
      return String(revoked);
    case "/control/issued":
      return issued.join("\n");
    default:
      return String(tokenRequests);
  }
}

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const { port } = server.address() as AddressInfo;
const issuer = `http://127.0.0.1:${port}`;

const provider = new Provider(issuer, {
  adapter: storage,
  jwks: { keys: [newKey("RS256").privateKey.export({ format: "jwk" })] },
  ttl: { AccessToken: lifetime, ClientCredentials: lifetime },
  features: {
    clientCredentials: { enabled: true },
    deviceFlow: { enabled: true },
    registration: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: {
      enabled: true,
      defaultResource: () => DEFAULT_RESOURCE,
      getResourceServerInfo: (_context, resource) => ({
        scope: "tools admin",
        audience: resource === DEFAULT_RESOURCE ? "tools" : resource,
        accessTokenFormat: "jwt",
      }),
    },
  },
});
provider.on("server_error", (_context, error) => console.error(error));
provider.on("grant.revoked", () => {
  revoked += 1;
});
provider.on("grant.success", (context) => {
  const answer = context.body as Record<string, unknown>;
  const secrets = [answer.access_token, answer.refresh_token, context.oidc.params?.code];
  issued.push(...secrets.filter((secret) => typeof secret === "string"));
});
const serve = provider.callback();

server.on("request", async (request, response) => {
  const url = new URL(request.url ?? "/", issuer);
  if (url.pathname.startsWith("/control/")) {
    response.end(await control(url, request));
    return;
  }
  if (url.pathname === "/token") {
    tokenRequests += 1;
  }
  await serve(request, response);
});
console.log(`listening on ${port}`);
