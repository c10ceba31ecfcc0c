const PAGE = 20;
const WORD = /(\p{Script=Han}|(?:(?!\p{Script=Han})[\p{L}\p{M}\p{N}])+)/u;

// Splitting on a captured pattern leaves the words at the odd places.
function marked(text, inputWords) {
  const parts = text.split(WORD);
  const copied = (index) => index % 2 === 1 && inputWords.has(parts[index]?.toLowerCase());
  const nodes = [];
  parts.forEach((part, index) => {
    if (!part) return;
    const inside = copied(index) || (part === " " && copied(index - 1) && copied(index + 1));
    if (inside && nodes.at(-1)?.tagName !== "MARK") nodes.push(element("mark", {}));
    if (inside) nodes.at(-1).append(part); else nodes.push(part);
  });
  return nodes;
}

function exampleCard({ inputs, outputs }, columns) {
  const inputWords = new Set(inputs.map(([, text]) => text).join(" ").toLowerCase().split(WORD));
  const cells = columns.flatMap(({ run, label }, index) => outputs[index] === null ? [] : [
    fill(labelled(label, marked(outputs[index], inputWords)), { class: run === null ? "" : `run${run % 8}` }, [])]);
  return element("article", { class: "card example" },
    element("div", { class: "inputs" }, inputs.map(([name, text]) => labelled(name, text))),
    element("div", { class: "outputs" }, cells));
}

// Only one page of examples is in the document at a time, however many there are.
document.querySelectorAll(".predictions").forEach((section, index) => {
  const { columns, examples } = data.groups[index];
  const [search, previous, next] = section.querySelectorAll("input, button");
  let [found, start] = [examples, 0];
  const show = (from) => {
    start = from;
    const page = found.slice(start, start + PAGE);
    section.querySelector(".examples").replaceChildren(...page.map((example) => exampleCard(example, columns)));
    section.querySelector("output").textContent =
      page.length ? `${number(start + 1)}–${number(start + page.length)} of ${number(found.length)}` : "No match";
    previous.disabled = start === 0;
    next.disabled = start + PAGE >= found.length;
  };
  search.oninput = () => {
    const terms = search.value.toLowerCase().split(/\s+/);
    found = examples.filter((example) => {
      example.text ??= [...example.inputs.map(([, text]) => text), ...example.outputs].join("\n").toLowerCase();
      return terms.every((term) => example.text.includes(term));
    });
    show(0);
  };
  previous.onclick = () => { show(start - PAGE); section.scrollIntoView(); };
  next.onclick = () => { show(start + PAGE); section.scrollIntoView(); };
  show(0);
});
