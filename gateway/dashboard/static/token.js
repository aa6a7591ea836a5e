// Where the dashboard and GraphiQL keep the token: in the tab's own storage, which ends with the tab.

const KEY = "muster.token";

export const keptToken = () => sessionStorage.getItem(KEY);

export const keepToken = (token) => sessionStorage.setItem(KEY, token);

/** GraphiQL's history holds headers, and so may hold a token too. */
export function forgetTokens() {
  for (const key of Object.keys(sessionStorage)) {
    if (key === KEY || key.startsWith("graphiql:")) sessionStorage.removeItem(key);
  }
}

/** A fragment is never sent to a server. It is also taken out of the address bar and the history. */
export function keepTokenFromLink() {
  // A token in base64 has plus signs, which would otherwise be read as spaces.
  const token = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  if (!token) return false;
  history.replaceState(null, "", location.pathname);
  keepToken(token);
  return true;
}
