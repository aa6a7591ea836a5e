// Starts GraphiQL with the dashboard's token. React, ReactDOM and GraphiQL are globals that the page loads.

import { keepTokenFromLink, keptToken } from "../token.js";
import { EXAMPLES } from "./examples.js";
import { fetcher } from "./fetcher.js";
import { TabKeeper } from "./tabs.js";

keepTokenFromLink();
addEventListener("hashchange", keepTokenFromLink);
// The browser may keep this page whole, with a token in its Headers pane, and show it again after a sign-out.
addEventListener("pagehide", () => (document.body.hidden = true));
addEventListener("pageshow", (event) => event.persisted && location.reload());

const askForToken = {
  defaultHeaders: '{ "Authorization": "Bearer " }',
  defaultEditorToolsVisibility: "headers",
};

ReactDOM.createRoot(document.getElementById("graphiql")).render(
  React.createElement(
    GraphiQL,
    {
      fetcher,
      defaultTabs: EXAMPLES.map((query) => ({ query })),
      // GraphiQL's history records headers, and a token must not outlive the browser's tab.
      storage: sessionStorage,
      ...(keptToken() ? {} : askForToken),
    },
    React.createElement(
      GraphiQL.Logo,
      null,
      React.createElement("a", { href: "./", className: "graphiql-logo-link" }, "Dashboard"),
    ),
    React.createElement(GraphiQL.Footer, null, React.createElement(TabKeeper)),
  ),
);
