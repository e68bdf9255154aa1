// Requests to oddwatch. A path starts from the top, with no slash: "api/cameras".

const { root, token } = document.documentElement.dataset;
const TIMEOUT_MS = 15000;

export const address = (path) => root + path;

/** Return the response, or throw an Error whose message is for the owner. A `body` is sent as JSON. */
export async function send(path, body, method = body === undefined ? "GET" : "POST") {
  const headers = { "X-CSRF-Token": token, "Content-Type": "application/json" };
  const options = { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(TIMEOUT_MS) };
  const response = await fetch(address(path), options).catch(() => {
    throw new Error("oddwatch does not answer.");
  });
  if (response.status === 401) location.reload(); // That leads to the login, and back here.
  if (response.ok) return response;
  const reply = await response.json().catch(() => ({}));
  throw new Error(reply.error ?? `oddwatch does not answer (${response.status}).`);
}

/** Like `send`, and return the reply's JSON. */
export const api = async (...request) => (await send(...request)).json();

/** Call `step` again and again, with a pause between, for as long as the page can be seen. */
export async function whileVisible(pauseMs, step) {
  for (;;) {
    while (document.hidden) {
      await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
    }
    await step().catch(reportError);
    await new Promise((wake) => setTimeout(wake, pauseMs));
  }
}
