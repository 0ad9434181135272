import js from "@eslint/js";
import globals from "globals";

const PARSES_HTML = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "write"];

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "prefer-const": "error",
      "no-var": "error",
      "no-eval": "error",
      "no-restricted-properties": [
        "error",
        ...PARSES_HTML.map((property) => ({ property, message: "Backends' texts must stay text: use dom.js." })),
      ],
    },
  },
  {
    files: ["tests/**"],
    languageOptions: { sourceType: "commonjs", globals: globals.node },
  },
];
