// What happens on a change of tab. GraphiQL gives each its own headers, and stops a subscription in silence.

const { useEffect, useRef, useState } = React;
const { useEditorContext, useExecutionContext } = GraphiQL.React;

/** What was last typed in the Headers pane follows to each tab, where it can be seen and changed. */
function useSharedHeaders(editor, tabId) {
  const typed = useRef(null);
  useEffect(() => {
    const remember = (_, { origin }) => {
      if (origin !== "setValue") typed.current = editor.getValue();
    };
    editor?.on("change", remember);
    return () => editor?.off("change", remember);
  }, [editor]);
  useEffect(() => {
    if (typed.current !== null) editor.setValue(typed.current);
  }, [tabId]);
}

/** The title of the tab whose subscription was stopped by leaving it. Null once another has begun. */
function useStoppedSubscription(tab) {
  const { isSubscribed, stop } = useExecutionContext();
  const [stopped, setStopped] = useState(null);
  const subscriber = useRef(null);
  useEffect(() => {
    const hasLeft = subscriber.current !== null && subscriber.current.id !== tab.id;
    if (hasLeft) {
      setStopped(subscriber.current.title);
      // Adding a tab stops nothing, and the results would land in the new one.
      stop();
    } else if (isSubscribed) setStopped(null);
    subscriber.current = isSubscribed && !hasLeft ? tab : null;
  }, [tab.id, isSubscribed]);
  return stopped;
}

/** For GraphiQL's footer, which is under the results of every tab. */
export function TabKeeper() {
  const { headerEditor, tabs, activeTabIndex } = useEditorContext();
  const tab = tabs[activeTabIndex];
  useSharedHeaders(headerEditor, tab.id);
  const stopped = useStoppedSubscription(tab);
  const text =
    `The subscription ${stopped} stopped when you left its tab. ` +
    "To follow it while you run other operations, open this page in a second window.";
  return stopped && React.createElement("p", { role: "status", className: "stopped" }, text);
}
