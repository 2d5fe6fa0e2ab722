// The page's address says what is shown, so that a link or a reload opens the same place:
// `#kernel=2&view=step&pass=fuse&pane=assembly&line=14&step=30&lane=3`. Counting starts at 1.

/** Every list of rows that a line can be selected in, by its name in an address. */
function rowsByName({ uops, c, hostC, assembly, stages }) {
  const passes = stages.map((stage) => [stage.name, stage.rows]);
  return new Map([...Object.entries({ uops, c, "host-c": hostC, assembly }), ...passes]);
}

function addressOf({ index, view, stage, kernel, selection, stepper }) {
  const [pane, rows] =
    [...rowsByName(kernel)].find(([, each]) => each.includes(selection?.row)) ?? [];
  const fields = {
    kernel: index + 1,
    view,
    pass: stage?.index && stage.name,
    pane,
    line: rows && rows.indexOf(selection.row) + 1,
    step: stepper?.at,
    lane: stepper?.lane,
  };
  return `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value))}`;
}

/** An address may be of an older page or typed by hand, so what it lacks is left as at the start. */
function readAddress(hash) {
  const fields = new URLSearchParams(hash.slice(1));
  const number = (name) => Number.parseInt(fields.get(name)) || 0;
  return {
    index: number("kernel") - 1,
    view: fields.get("view"),
    pass: fields.get("pass"),
    pane: fields.get("pane"),
    line: number("line") - 1,
    step: number("step"),
    lane: number("lane"),
  };
}
