// What is shown is in the fragment, so any view can be shared and no name reaches a proxy's log.

export const current = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export const link = (route) => `#${new URLSearchParams(Object.entries(route).filter(([, value]) => value))}`;

// Without a step in the browser's history, and with no `hashchange`.
export function amend(changes) {
  const fragment = link({ ...current(), ...changes });
  history.replaceState(null, "", fragment === "#" ? "#all" : fragment);
}
