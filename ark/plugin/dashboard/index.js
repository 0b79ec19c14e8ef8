// Hermes runs this as a classic script and wants the tab registered at once. The page itself is
// plain modules, which load when the tab is first opened.
(() => {
  const { React } = window.__HERMES_PLUGIN_SDK__;
  const h = React.createElement;
  const address = new URL("page.js", document.currentScript.src).href;
  const Gone = () =>
    h("p", { role: "alert" }, "Ark's page could not be loaded. Run: ark plugin install");
  const Page = React.lazy(() => import(address).catch(() => ({ default: Gone })));
  window.__HERMES_PLUGINS__.register("ark", () => h(React.Suspense, { fallback: null }, h(Page)));
})();
