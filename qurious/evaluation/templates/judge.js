const part = (id) => document.getElementById(id);
const choices = document.querySelectorAll(".choices button");
let worker, order, answers, place;

// Each judge meets the items in an order of their own. The sort is stable, so an item's comparisons stay together.
function shuffled() {
  const ranks = new Map(data.comparisons.map(({ item }) => [item, Math.random()]));
  const rank = (index) => ranks.get(data.comparisons[index].item);
  return [...data.comparisons.keys()].sort((one, other) => rank(one) - rank(other));
}

// A browser may refuse storage to a local file; the answers then last until the page is closed.
function stored(action) {
  try { return action(localStorage, `qurious-${data.study}-${worker}`); } catch { return null; }
}

function show(index) {
  place = Math.max(index, 0);
  const finished = place === order.length;
  Object.assign(part("progress"), { value: answers.length, max: order.length });
  part("count").textContent = `${number(answers.length)} of ${number(order.length)} answered`;
  part("back").disabled = place === 0;
  part("save").disabled = answers.length === 0;
  part("save").classList.toggle("primary", finished);
  part("comparison").hidden = finished;
  part("done").hidden = !finished;
  if (finished) return;
  const { item, question, text_a, text_b } = data.comparisons[order[place]];
  if (part("inputs").dataset.item !== String(item)) {
    part("inputs").dataset.item = item;
    part("inputs").replaceChildren(...data.inputs[item].map(([name, text]) => labelled(name, text)));
  }
  part("question").textContent = question;
  choices[0].replaceChildren(labelled("A", text_a));
  choices[1].replaceChildren(labelled("B", text_b));
  for (const choice of choices) choice.setAttribute("aria-pressed", choice.value === answers[place]);
}

function choose(best) {
  if (place === order.length) return;
  answers[place] = best;
  stored((storage, key) => storage.setItem(key, JSON.stringify({ order, answers })));
  show(place + 1);
}

part("welcome").onsubmit = (event) => {
  event.preventDefault();
  worker = part("worker").value.trim();
  ({ order, answers } = stored((storage, key) => JSON.parse(storage.getItem(key))) ?? { order: shuffled(), answers: [] });
  part("welcome").hidden = true;
  part("study").hidden = false;
  show(answers.length);
};

// No cell needs quoting or can act as a formula: the name and the criteria are restricted, and the rest are ours.
part("save").onclick = () => {
  const rows = answers.map((best, index) => {
    const { item, system_a, system_b, criterion } = data.comparisons[order[index]];
    return [item, system_a, system_b, criterion, best, worker];
  });
  const file = new Blob([["item,system_a,system_b,criterion,best,worker", ...rows, ""].join("\r\n")], { type: "text/csv" });
  element("a", { href: URL.createObjectURL(file), download: `answers-${worker}.csv` }).click();
};
part("back").onclick = () => show(place - 1);
for (const choice of choices) choice.onclick = () => { choice.blur(); choose(choice.value); };
document.onkeydown = (event) => {
  if (part("study").hidden || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const best = { a: "A", b: "B", t: "tie" }[event.key.toLowerCase()];
  if (best) choose(best);
  if (event.key === "ArrowLeft") show(place - 1);
};
