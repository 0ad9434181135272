// The theme follows the system's, until the reader picks the other one.

import { button } from "./dom.js";
import { icon } from "./widgets.js";

const STORED = "cmdstat-theme";

export function themeButton() {
  const { dataset } = document.documentElement;
  /** @param {() => void} use */
  const withStorage = (use) => {
    try {
      use();
    } catch {
      // A browser may refuse storage. The choice then lasts as long as the page.
    }
  };
  withStorage(() => (dataset.theme = localStorage.getItem(STORED) ?? ""));
  const toggle = () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const other = (dataset.theme || system) === "dark" ? "light" : "dark";
    const choice = other === system ? "" : other;
    dataset.theme = choice;
    withStorage(() => localStorage.setItem(STORED, choice));
  };
  return button(
    { class: "tool", id: "theme", title: "Switch between light and dark" },
    toggle,
    icon("theme"),
  );
}
