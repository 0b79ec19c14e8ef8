// Ark's page in Hermes Desktop. `ark plugin install` joins this file, what it imports and the
// tab's style sheet, as STYLE, into plugin.js.
import { ROUTES_AREA, SIDEBAR_NAV_AREA } from "@hermes/plugin-sdk";
import Page from "../dashboard/page.js";
import { h } from "../dashboard/react.js";
import { connect } from "./host.js";

const path = "/ark";
const render = () => h("div", { className: "ark-desktop" }, h("style", null, STYLE), h(Page));

export default {
  id: "ark",
  name: "Ark",
  register(context) {
    connect(context);
    context.registerMany([
      { id: "page", area: ROUTES_AREA, data: { path }, render },
      { id: "link", area: SIDEBAR_NAV_AREA, data: { path, label: "Ark", codicon: "shield" } },
    ]);
  },
};
