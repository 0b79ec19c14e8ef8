// All that the page takes from Hermes's dashboard. desktop/host.js gives the same from Desktop.
const sdk = window.__HERMES_PLUGIN_SDK__;

export const React = sdk.React;

export function request(path, body) {
  const options = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  return sdk.fetchJSON(`/api/plugins/ark/${path}`, options);
}

/** `ink` is the theme's text colour. An empty profile is the one that serves the page. */
export const surroundings = () => ({
  ink: getComputedStyle(document.documentElement).getPropertyValue("--midground-base"),
  profile: new URLSearchParams(location.search).get("profile") ?? "",
});

// These two give the attributes of a link.
export const profileLink = (profile) => ({ href: `?${new URLSearchParams({ profile })}` });
export const chatLink = (resume, profile) => ({ href: `chat?${new URLSearchParams({ resume, profile })}` });
