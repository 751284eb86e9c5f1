// Requests to the exporter. Paths are relative, so the page works under a proxy's prefix.

const TOKEN = "sandbox-exporter token";
const TIMEOUT_MS = 8000;

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const keepToken = (token) => sessionStorage.setItem(TOKEN, token);
export const forgetToken = () => sessionStorage.removeItem(TOKEN);

export async function request(path) {
  const response = await fetch(new URL(path, location.origin + location.pathname), {
    headers: hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {},
    redirect: "error",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw new Refusal(response.status, body.error ?? body.message ?? response.statusText);
}

const get = async (path) => (await request(path)).json();

export const overview = () => get("v1/overview");
export const detail = (uid) => get(`v1/overview/${encodeURIComponent(uid)}`);
export const newestRecord = (id) => get(`v1/sandboxes/${encodeURIComponent(id)}`);

// One page of records, newest first, and the cursor of the next page.
export async function records(parameters) {
  const response = await request(`v1/sandboxes?${new URLSearchParams(parameters)}`);
  return { records: await response.json(), next: response.headers.get("X-Next-Cursor") };
}
