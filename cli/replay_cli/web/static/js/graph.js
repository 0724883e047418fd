// Lights up what fed the step in hand and what it fed, in the graph and in the conversation.
import { card, choose, current, reader, run, total } from "./conversation.js";
import { ask, byId, element, inTurn, parsed } from "./page.js";

const LISTED = 12;
const LONG = 200;
const graph = byId("graph");

/** What fed what needs every message read. In a long run the calls, which need none, are drawn meanwhile. */
export async function drawGraph() {
  try {
    if (total > LONG) draw(await ask(`/runs/${run}/calls`));
    const flow = await ask(`/runs/${run}/graph`);
    draw(flow);
    reader.addEventListener("step", () => light(flow.steps));
    light(flow.steps);
    graph.dataset.whole = "";
  } catch (error) {
    graph.replaceChildren(error.message);
  }
}

function draw(flow) {
  graph.replaceChildren(parsed(flow.html));
  for (const member of graph.querySelectorAll(".member")) {
    const { steps } = flow.members[member.dataset.member];
    const go = () => inTurn(() => choose(steps.find((step) => step > current) ?? steps[0]));
    member.addEventListener("click", go);
    member.addEventListener("keydown", (event) => {
      if (!["Enter", " "].includes(event.key)) return;
      event.preventDefault();
      go();
    });
  }
}

function light(steps) {
  for (const lit of reader.querySelectorAll(".before, .after, .current")) {
    lit.classList.remove("before", "after", "current");
    lit.querySelector(".relation")?.replaceChildren();
  }
  const feed = steps[current];
  if (!feed) return byId("feeds").replaceChildren();
  const member = (at) => graph.querySelector(`[data-member="${at}"]`);
  const square = (step) => graph.querySelector(`[data-step="${step}"]`);

  function side(className, numbers, title, relation) {
    for (const number of numbers) {
      const other = steps[number].member;
      const link = className === "before" ? `${other}-${feed.member}` : `${feed.member}-${other}`;
      const parts = [card(number), square(number), member(other), graph.querySelector(`[data-link="${link}"]`)];
      for (const part of parts) part?.classList.add(className);
      card(number)?.querySelector(".relation").replaceChildren(relation(number));
    }
    const links = numbers.slice(0, LISTED).map((number) => {
      const link = element("a", { href: `/runs/${run}?step=${number}` }, `${number} ${steps[number].name}`);
      link.dataset.step = number;
      return link;
    });
    const more = numbers.length > LISTED ? [`and ${numbers.length - LISTED} more`] : [];
    return element("p", { className }, element("strong", {}, title), ...(links.length ? links : ["no step"]), ...more);
  }

  const onlyOrder = feed.by_order && feed.fed_by.length > 0;
  byId("feeds").replaceChildren(
    element("p", {}, element("strong", {}, `Step ${current}, ${feed.name}`)),
    side("before", feed.fed_by, onlyOrder ? "Came after" : "Fed by", () => `${onlyOrder ? "came before" : "fed"} step ${current}`),
    side("after", feed.fed, "Led to", (number) => `${steps[number].by_order ? "came after" : "fed by"} step ${current}`),
  );
  for (const part of [member(feed.member), square(current)]) part?.classList.add("current");
  keepInSight(member(feed.member));
}

/** scrollIntoView would move the page too. */
function keepInSight(member) {
  if (!member) return;
  const [box, frame] = [member.getBoundingClientRect(), graph.getBoundingClientRect()];
  if (box.top < frame.top || box.bottom > frame.bottom) graph.scrollTop += box.top - frame.top - frame.height / 2;
}
