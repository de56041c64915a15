import js from "@eslint/js";
import globals from "globals";

const PAGE = "crates/render/page/**/*.js";

export default [
  { ignores: ["target"] },
  js.configs.recommended,
  {
    rules: {
      eqeqeq: "error",
      "no-var": "error",
      "prefer-const": "error",
      "no-eval": "error",
      "max-lines": ["error", 400],
    },
  },
  { files: ["crates/render/**/*.js"], languageOptions: { globals: globals.browser } },
  // Tests and benchmarks run in Node, and hand functions to the browser.
  { ignores: ["crates/render/**"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
  {
    files: [PAGE],
    rules: {
      "no-restricted-syntax": [
        "error",
        {
          selector:
            "ImportDefaultSpecifier, ImportNamespaceSpecifier, ImportExpression, ExportDefaultDeclaration, " +
            "ExportAllDeclaration, ExportSpecifier, ExportNamedDeclaration > VariableDeclaration[kind!='const']",
          message:
            "src/page/script.rs links only named imports and exported constants, functions and classes.",
        },
        {
          selector: "MemberExpression[property.name=/HTML$/]",
          message: "Names must stay text: use parts/dom.js.",
        },
      ],
    },
  },
  {
    files: ["crates/render/page/{data.js,sums/*.js}"],
    rules: { "no-restricted-globals": ["error", "document", "window", "location", "history"] },
  },
];
