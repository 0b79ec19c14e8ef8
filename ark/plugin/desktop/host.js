// All that the page takes from Hermes Desktop. It stands in for dashboard/host.js.
import { host } from "@hermes/plugin-sdk";
import * as DesktopsReact from "react";

const TIMEOUT_MS = 300_000; // The routes give up on Ark before this.

export const React = DesktopsReact;

let context;
export function connect(given) {
  context = given;
}

export const request = (path, body) =>
  context.rest(`/${path}`, { timeoutMs: TIMEOUT_MS, ...(body && { method: "POST", body }) });

// Desktop lets no plugin switch its profile, so the page alone visits another, until Desktop's
// own profile changes or the user returns.
let visit = null;
const ownProfile = () => host.state?.profile?.get() ?? "";

export function surroundings() {
  const own = ownProfile();
  if (visit?.own !== own) visit = null;
  return { ink: getComputedStyle(document.body).color, profile: visit?.profile ?? own, backTo: visit?.own };
}

const link = (follow) => ({
  href: "#",
  onClick(event) {
    event.preventDefault();
    follow();
  },
});

export const profileLink = (profile) =>
  link(() => {
    visit = profile === ownProfile() ? null : { own: ownProfile(), profile };
  });

/** Early versions of Desktop cannot open a chat for a plugin. */
export const chatLink = (id, profile) => host.openSession && link(() => host.openSession(id, { profile }));
