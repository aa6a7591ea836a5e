// Requests over HTTP.

import { parseJson } from "../json.js";

export const ENDPOINT = new URL("graphql", document.baseURI).href;
const PATIENCE_MS = 8000;

export class ApiError extends Error {
  /** Takes a GraphQL error, or a payload's. */
  constructor(error) {
    super(error.message);
    this.code = error.code ?? error.extensions?.code;
    this.currentVersion = error.currentVersion;
  }
}

/** Gives the whole answer, errors and all. */
export async function post(operation, headers, signal) {
  const sent = new Headers(headers);
  sent.set("Content-Type", "application/json");
  let response;
  try {
    response = await fetch(ENDPOINT, {
      method: "POST",
      headers: sent,
      body: JSON.stringify(operation),
      signal,
    });
    const answer = parseJson(await response.text());
    if (answer.data || answer.errors?.[0]) return answer;
  } catch {
    // A proxy's own page of errors is told by its status, below.
  }
  const message =
    response && !response.ok
      ? `The gateway cannot be reached: HTTP status ${response.status}.`
      : "The gateway is not answering.";
  return { errors: [{ message, extensions: { code: "UNAVAILABLE" } }] };
}

export class Api {
  #token;

  constructor(token) {
    this.#token = token;
  }

  async query(query, variables, patienceMs = PATIENCE_MS) {
    const headers = { Authorization: `Bearer ${this.#token}` };
    const answer = await post({ query, variables }, headers, AbortSignal.timeout(patienceMs));
    if (answer.errors) throw new ApiError(answer.errors[0]);
    return answer.data;
  }

  /** Gives the payload's `fields`, or throws its refusal. The input's type is by default named after it. */
  async mutate(name, input, { fields = "", errorFields = "", type, patienceMs } = {}) {
    type ??= `${name[0].toUpperCase()}${name.slice(1)}Input`;
    const document = `mutation ($input: ${type}!) {
      ${name}(input: $input) { ${fields} error { code message ${errorFields} } }
    }`;
    const payload = (await this.query(document, { input }, patienceMs))[name];
    if (payload.error) throw new ApiError(payload.error);
    return payload;
  }
}

/** An idempotency key. `crypto.randomUUID` would need HTTPS. */
export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
