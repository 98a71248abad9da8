// The controls that have nothing to do with the profile: tabs and shortcuts.

/** By the name that the address has for each. */
const TABS = new Map([
  ["", byId("spots-tab")],
  ["tree", byId("tree-tab")],
]);

function openTab(name) {
  const chosen = TABS.get(name) ?? TABS.get("");
  for (const tab of TABS.values()) {
    tab.setAttribute("aria-selected", tab === chosen);
    tab.tabIndex = tab === chosen ? 0 : -1;
    byId(tab.getAttribute("aria-controls")).hidden = tab !== chosen;
  }
}

function setUpTabs(choose) {
  for (const [name, tab] of TABS) {
    const other = name ? "" : "tree";
    const goToOther = () => {
      TABS.get(other).focus();
      choose(other);
    };
    tab.addEventListener("click", () => choose(name));
    onKeys(tab, { ArrowLeft: goToOther, ArrowRight: goToOther });
  }
}

function setUpShortcuts() {
  const shortcuts = { "/": () => byId("search").focus(), "?": () => byId("keys").showModal() };
  document.addEventListener("keydown", (event) => {
    if (event.target === byId("search") || event.ctrlKey || event.metaKey) return;
    if (!Object.hasOwn(shortcuts, event.key)) return;
    event.preventDefault();
    shortcuts[event.key]();
  });
  byId("show-keys").addEventListener("click", shortcuts["?"]);
  byId("close-keys").addEventListener("click", () => byId("keys").close());
}
