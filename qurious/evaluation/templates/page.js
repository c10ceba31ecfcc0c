const data = JSON.parse(document.getElementById("data").textContent);
const number = (value) => value.toLocaleString("en-US");

// Children that are strings become text nodes, so no user's text is ever parsed as markup.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) node.append(child);
  return node;
}
const element = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const labelled = (label, text) => element(
  "div", {}, element("div", { class: "label" }, label), element("p", { class: "text", dir: "auto" }, text));
