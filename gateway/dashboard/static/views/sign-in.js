import { h } from "../dom.js";
import { alert, commandLine } from "../parts/basics.js";
import { button } from "../parts/controls.js";

// Every scope, as the first token has: this one stands in for it, and must be able to revoke it.
const SCOPES = ["write", "dispatch", "directory", "moderate", "admin", "manage_access"];
const NEW_TOKEN = ["muster token create --principal admin", ...SCOPES].join(" --scope ");

const brand = () => h("div.brand", h("img", { src: "static/icon.svg", alt: "" }), "Muster");

export function signInPage(signIn, problem) {
  const onsubmit = (event) => {
    event.preventDefault();
    signIn(event.target.elements.token.value);
  };
  document.title = "Sign in · Muster";
  return h(
    "main.sign-in",
    h(
      "form.card",
      { onsubmit },
      brand(),
      h("h1", "Sign in"),
      h("p.muted", "See who can take work now, and if not, why not."),
      h(
        "label.field",
        "Token",
        h("input", { name: "token", type: "password", required: true, autofocus: true, autocomplete: "off" }),
      ),
      problem && alert(problem),
      h("button.primary", "Sign in"),
      h("p.muted", "If you were sent a link, open it again, or ask for a new one."),
      h(
        "p.muted",
        "The gateway printed a token when it first started. If that is lost, run this in its folder, " +
          "with any --config or --database that it was given. Then revoke the lost one under Tokens.",
      ),
      commandLine(NEW_TOKEN),
    ),
  );
}

export const waitingPage = (problem, signOut) =>
  h(
    "main.sign-in",
    h(
      "div.card",
      brand(),
      h("h1", "Signing in…"),
      problem && [alert(problem), h("p.muted", "Your token is kept, and this page keeps trying.")],
      button("Sign out", signOut),
    ),
  );
