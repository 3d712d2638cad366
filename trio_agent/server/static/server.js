// Addresses on the server, and its refusals in plain words.

export const UNREACHABLE = "The server cannot be reached.";
export const LOST = "The connection was lost.";
const SENTENCES = {
  token: "This link's token is missing or no longer good. Ask for a new link.",
  full: "All lines are busy. Try again in a moment.",
  overloaded: "All lines are busy. Try again in a moment.",
  message_too_big: "A message was too big for the server.",
  error: "Something went wrong on the server.",
};

/** The page's query string is passed on, with the token from its fragment. */
export function address(route) {
  const url = new URL(`../${route}${location.search}`, import.meta.url);
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) url.searchParams.set("token", token);
  return url;
}

export function sentence(text) {
  return text[0].toUpperCase() + text.slice(1) + (/[.!?]$/.test(text) ? "" : ".");
}

/** The server writes `reason: explanation`, or only the reason. */
export function explain(text) {
  const [, reason, explanation] = text.trim().match(/^(\w+)(?:: (.+))?$/s) ?? [];
  if (Object.hasOwn(SENTENCES, reason)) return SENTENCES[reason];
  return explanation ? sentence(explanation) : LOST;
}

/** A proxy's own error page means that it found no server. */
export async function refusal(answer) {
  const isOurs = answer?.headers.get("content-type")?.startsWith("text/plain");
  return isOurs && answer.status !== 426 ? explain(await answer.text()) : UNREACHABLE;
}
