// @ts-check
// Does what a reader of a flame graph does: clicks on the frame `a`, then searches for `x`.
"use strict";

[...document.querySelectorAll("title")]
  .find((title) => title.textContent?.startsWith("a\n"))
  ?.parentNode?.dispatchEvent(new MouseEvent("click"));
window.prompt = () => "x";
document.dispatchEvent(new KeyboardEvent("keydown", { key: "/" }));
