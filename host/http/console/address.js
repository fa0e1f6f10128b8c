// The address holds all that chooses a view, so that reloading, sharing and Back show the same one.

/** @returns {import("./types.js").Address} */
export function currentAddress() {
  const [, page, name, query] = /^#?([^/?]*)\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { page: decoded(page), name: decoded(name), query: new URLSearchParams(query) };
}

/** @param {string} page @param {string | number} [name] @param {Record<string, string>} [query] */
export function addressOf(page, name = "", query = {}) {
  const rest = String(new URLSearchParams(query));
  return `#${page}${name === "" ? "" : `/${encodeURIComponent(name)}`}${rest && `?${rest}`}`;
}

/** Shows the view, anew if it is the present one. @param {string} address */
export function go(address) {
  if (address === location.hash) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = address;
}

/** @param {string} text */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
