/** The `server_id` under which capabilities and receipts name HTTP calls. */
export const HTTP_SERVER_ID = "envoy";

const PLAIN_PATH = /^(?:\/[\w~-]+)+$/;

/** `GET /v1/a.b/` is `http.get.v1.a%2Eb`. Escaping the dot keeps it apart from `/v1/a/b`. */
export function toolIdentity(method: string, path: string): string {
  const start = `http.${method.toLowerCase()}`;
  if (PLAIN_PATH.test(path)) return start + path.replaceAll("/", ".");
  const segments = path.split("/").filter((segment) => segment !== "");
  const spelled = segments.map((segment) => normalizeEscapes(segment).replace(/[^\w~-]+/g, percentEncode));
  return [start, ...spelled].join(".");
}

/** Decodes escapes of unreserved characters, once, and writes the others in upper case. */
function normalizeEscapes(segment: string): string {
  return segment.replace(/%[0-9a-f]{2}/gi, (escaped) => {
    const character = String.fromCharCode(Number.parseInt(escaped.slice(1), 16));
    return /[\w.~-]/.test(character) ? character : escaped.toUpperCase();
  });
}

/** Every UTF-8 byte of the text as `%XX`. */
export function percentEncode(text: string): string {
  return Buffer.from(text).toString("hex").toUpperCase().replace(/../g, "%$&");
}

/** A host without case, port or final dot; undefined if it is not a host. An absent one is empty. */
export function hostName(host: string): string | undefined {
  return /^((?:[\w-]{1,63}\.){0,126}[\w-]{1,63}|\[[0-9a-f:.]{2,45}\]|)\.?(?::\d{0,5})?$/i
    .exec(host)?.[1]
    ?.toLowerCase();
}
