// Asks for the token, and says what is wrong with one that does not work.

import { token } from "./api.js";
import { find } from "./dom.js";

const form = /** @type {HTMLFormElement} */ (find("#sign-in"));
const input = /** @type {HTMLInputElement} */ (find("#sign-in input"));

/** Shows the form after the instance has refused a request, unless it is there already. */
export function askForToken() {
  if (!form.hidden && find("#refusal").textContent) return;
  form.hidden = false;
  const hasQuotes = /^["'].*["']$/.test(token.get() ?? "");
  find("#refusal").textContent = token.get()
    ? `That token is wrong${hasQuotes ? ": try it without its quotes" : ""}.`
    : "This needs the pipeline's http.token or http.read_token.";
  input.focus();
}

export function hideSignIn() {
  form.hidden = true;
}

/** @param {() => void} retry is called with each new token */
export function onSignIn(retry) {
  form.onsubmit = (event) => {
    event.preventDefault();
    const text = input.value.trim().replace(/^Bearer\s+/i, "");
    const odd = /[^!-~]/u.exec(text)?.[0].codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0");
    if (odd || !text) {
      const flaw = odd ? `it has the character U+${odd}, which no token has` : "it is blank";
      find("#refusal").textContent = `That cannot be the token: ${flaw}. Copy it again.`;
      return;
    }
    token.set(text);
    form.reset();
    find("#refusal").textContent = "";
    retry();
  };
}
