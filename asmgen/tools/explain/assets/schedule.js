// The view of which thread does what, and why. `frontend/schedule/description.py` has the words.

const WARP_SIZE = 32;

function scheduleView({ summary, choices, axes, strides, teams }) {
  const choice = ([topic, what, why], at) => [
    element("dt", topic === choices[at - 1]?.[0] ? "" : topic),
    element(
      "dd",
      element("p", prose(what)),
      why && element("p.why", element("b", "Why "), prose(why)),
    ),
  ];
  return element(
    "section.pane.schedule",
    { tabindex: 0, role: "region", "aria-label": "Schedule" },
    element(
      "div",
      element("h2", "The schedule: ", prose(summary)),
      element("dl.decisions", choices.flatMap(choice)),
    ),
    element(
      "div",
      axes.length > 0 && loopsFigure(axes, strides),
      teams.length > 0 && teamsFigure(teams),
    ),
  );
}

function loopsFigure(axes, strides) {
  const row = (label, cells) => element("tr", element("th", label), cells);
  const cell = (text) => element("td", text);
  const stride = (text) => element(text === "1" ? "td.contiguous" : "td", text);
  return [
    element("h2", "The loops"),
    element("p.note", "A stride is how many elements an access moves for one step along an axis."),
    element(
      "table",
      row(
        "axis",
        axes.map(([name]) => element("td", element("code", name))),
      ),
      row(
        "role",
        axes.map(([, , role]) => cell(role)),
      ),
      row(
        "length",
        axes.map(([, length]) => cell(length)),
      ),
      strides.map(([buffer, steps]) => row(prose(`stride of \`${buffer}\``), steps.map(stride))),
    ),
  ];
}

function teamsFigure(teams) {
  const box = (team, thread) =>
    element("span", { title: `Thread ${thread}`, style: `--hue:${team * 137.5}` }, team);
  return [
    element("h2", "One block"),
    element("p.note", `Each thread has the number of its team. A row is a warp of ${WARP_SIZE}.`),
    element("div.teams", teams.map(box)),
  ];
}
