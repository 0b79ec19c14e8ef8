// A stand-in for Hermes Desktop, built from the description of its SDK. It is served in place of
// the tab's entry, only to borrow the dashboard's React and its login.
(() => {
  const { React, fetchJSON } = window.__HERMES_PLUGIN_SDK__;
  const h = React.createElement;
  const desktop = (window.desktop = { React, profile: "default", opened: [], contributions: [] });
  const moduleOf = (text) => URL.createObjectURL(new Blob([text], { type: "text/javascript" }));
  const reactNames = Object.keys(React).filter((name) => name !== "default");
  const ALLOWED = {
    react: moduleOf(`export const { ${reactNames} } = desktop.React; export default desktop.React;`),
    "@hermes/plugin-sdk": moduleOf(`
      export const ROUTES_AREA = "routes", SIDEBAR_NAV_AREA = "sidebar.nav";
      export const host = {
        state: { profile: { get: () => desktop.profile } },
        openSession: (...given) => desktop.opened.push(given),
      };`),
  };

  const context = {
    register: (contribution) => desktop.contributions.push(contribution),
    registerMany: (many) => many.forEach(context.register),
    rest(path, { method, body } = {}) {
      if (!path.startsWith("/") || path.split("?")[0].includes("..")) throw new Error(`Refused: ${path}`);
      if (body !== undefined && typeof body !== "object") throw new Error("The body must be an object.");
      const headers = { "Content-Type": "application/json" };
      return fetchJSON(`/api/plugins/ark${path}`, { method, headers, body: JSON.stringify(body) });
    },
  };

  // The file loads from a blob, where no sibling resolves. Whatever looks like the name of a
  // module must be an allowed one, even within a string.
  async function load() {
    const source = await (await fetch("/desktop/plugin.js")).text();
    const linked = source.replace(/(from\s*|import\s*\(\s*|import\s+)(['"])([^'"]+)\2/g, (_, word, quote, name) => {
      if (!ALLOWED[name]) throw new Error(`Desktop cannot import ${name}`);
      return `${word}"${ALLOWED[name]}"`;
    });
    const plugin = (await import(moduleOf(linked))).default;
    if (plugin.id !== "ark") throw new Error("The id must be the folder's name.");
    plugin.register(context);
    return { default: Window };
  }

  // The page gets Desktop's colours, and none of the dashboard's.
  const THEME = `
    body { color: #1c1c22 !important; }
    #desktop {
      position: fixed; inset: 0; z-index: 999; display: grid; grid-template: 100% / 12rem 1fr;
      background: #fcfcfd; color: #1c1c22; font: 14px system-ui; text-transform: none;
      --midground-base: initial; --background-base: initial; --theme-font-sans: initial; --theme-font-mono: initial;
      --ui-text-primary: #1c1c22; --ui-accent: #4b3fd1;
    }
    #desktop > nav { padding: 1rem; background: #eeeef2; }
    #app-sidebar, header[role="banner"] { display: none; }`;

  function Window() {
    const [path, setPath] = React.useState(null);
    const inArea = (area) => desktop.contributions.filter((each) => each.area === area);
    const page = inArea("routes").find((route) => route.data.path === path);
    return h("div", { id: "desktop" },
      h("style", null, THEME),
      h("nav", null, inArea("sidebar.nav").map(({ id, data }) => h("button", { key: id, onClick: () => setPath(data.path) }, data.label))),
      page && h(page.render));
  }

  const Loaded = React.lazy(load);
  window.__HERMES_PLUGINS__.register("ark", () => h(React.Suspense, null, h(Loaded)));
})();
