// One kernel's records, and what a selected line is linked with. `page.py` writes what this reads.
//
// A row is {text}, with what it stands for: `uops`, or a `node` and the `stage` that has it.

const MARKS = { "+": "added", "-": "removed", "~": "changed", "^": "moved" };

function expandRuns(runs) {
  const numbers = [];
  for (const run of runs) {
    if (run >= 0) numbers.push(run);
    for (let left = -run; left > 0; left--) numbers.push(numbers.at(-1) + 1);
  }
  return numbers;
}

/** A printer's columns are for a wide screen, so each row gets a `narrow` form for a pane. */
function narrow(rows) {
  const indents = rows.map((row) => row.text.search(/\S/)).filter((indent) => indent > 0);
  const margin = new RegExp(`^ {0,${indents.reduce((a, b) => Math.min(a, b), 9) - 1}}`);
  for (const row of rows) {
    row.narrow = row.text
      .replace(margin, "")
      .replace(/(?<=\S) {2,}(?=;|\/\/)/, "  ")
      .replace(/(?<=\w) {2,}(?=[^ ;/])/, (gap) => gap.slice(4) || " ");
  }
}

class Kernel {
  constructor(article) {
    const data = JSON.parse(article.querySelector("script").textContent);
    const listing = (key) =>
      article.querySelector(`[data-listing="${key}"]`).textContent.split("\n").slice(0, -1);
    this.data = data;
    this.uops = listing("uops").map((text, number) => {
      const [meaning, ...inputs] = data.uops[number];
      return {
        text,
        uops: [number],
        meaning: data.meanings[meaning],
        inputs,
        isPython: data.isBuilt,
      };
    });
    this.c = listing("c").map((text, at) => ({ text, uops: data.c[at], isC: true }));
    this.hostC = listing("host").map((text) => ({ text, isC: true }));
    this.stages = [];
    data.stages.forEach((stage, index) => this.#addStage(stage, index, listing));

    const stream = this.stages.at(-1)?.stream ?? [];
    const encodings = data.encodings.split(",");
    this.assembly = listing("assembly").map((text, at) => {
      // The instruction that ends a kernel is in no stream, and has its meaning for a place.
      const meaning = typeof data.places[at] === "string" ? data.places[at] : undefined;
      const place = meaning ? null : data.places[at];
      const { node, note } = stream[place] ?? {};
      return {
        text,
        place,
        node,
        note,
        meaning,
        stage: this.stages.length - 1,
        encoding: encodings[at],
      };
    });
    narrow(this.assembly.filter((row) => row.place !== null || row.meaning));
    this.files = data.files.map(([name, used, limit, slots, pressure]) => {
      return { name, used, limit, slots, pressure, peak: largest(pressure) };
    });
    this.registers = data.registers.map(([name, file, spans, writes, reads]) => {
      return { name, file, spans, writes, reads };
    });
    this.statementOf = new Map();
    this.c.forEach((row, at) => row.uops.forEach((uop) => this.statementOf.set(uop, at)));
  }

  #addStage({ name, summary, nodes, marks, links, noted, notes }, index, listing) {
    const before = this.stages.at(-1);
    const stage = { name, summary, links, index, isListed: nodes !== null, counts: {} };
    const fresh = new Map(expandRuns(noted).map((node, at) => [node, this.data.notes[notes[at]]]));
    const texts = stage.isListed ? listing(index) : before.stream.map((row) => row.text);
    let next = 0;
    stage.rows = (nodes ? expandRuns(nodes) : before.stream.map((row) => row.node)).map(
      (node, at) => {
        const mark = marks[at] in MARKS ? marks[at] : "";
        const old = before?.rowOf.get(node);
        if (mark) stage.counts[mark] = (stage.counts[mark] ?? 0) + 1;
        if (mark === "-") return { ...old, mark };
        return { text: texts[next++], node, stage: index, mark, note: fresh.get(node) ?? old.note };
      },
    );
    stage.stream = stage.rows.filter((row) => row.mark !== "-");
    stage.rowOf = new Map(stage.stream.map((row) => [row.node, row]));
    this.stages.push(stage);
  }

  /** The UOp that a row is, or came from. */
  uopOf(row) {
    return row.uops ? row.uops.at(-1) : this.data.sources[row.node];
  }

  /** The rows of the assembly without the directives around them. */
  get body() {
    const isCode = (row) => row.narrow !== undefined;
    const first = this.assembly.findIndex(isCode);
    if (first < 0) return this.assembly;
    return this.assembly.slice(first, this.assembly.findLastIndex(isCode) + 1);
  }
}

/** A selected row, with its origins and descendants: UOps, and nodes for each stage. */
class Selection {
  constructor(kernel, row) {
    const { stages, data } = kernel;
    this.kernel = kernel;
    this.row = row;
    this.uops = new Set(row.uops);
    this.causes = new Set(row.note?.[2]);
    this.nodes = stages.map(() => new Set());
    this.kin = new Set();

    const start = new Set();
    if (row.node === undefined) {
      data.sources.forEach((uop, node) => this.uops.has(uop) && start.add(node));
      this.#follow(start, 0, 1);
    } else {
      this.#follow(start.add(row.node), row.stage, 1);
      for (const node of this.#follow(start, row.stage, -1)) this.uops.add(data.sources[node]);
      this.uops.delete(null);
    }
    if (row.inputs) {
      this.kin = new Set(row.inputs);
      kernel.uops.forEach((each, at) => each.inputs.includes(row.uops[0]) && this.kin.add(at));
    }
  }

  /** Spread `nodes` along the links, stage by stage, and give what they come to. */
  #follow(nodes, first, direction) {
    const stages = this.kernel.stages;
    for (let at = first; stages[at]; at += direction) {
      this.nodes[at] = nodes;
      const links = stages[direction > 0 ? at + 1 : at]?.links ?? [];
      const [from, to] = direction > 0 ? [0, 1] : [1, 0];
      const next = links.length ? new Set(nodes) : nodes;
      for (let pair = 0; pair < links.length; pair += 2) {
        if (nodes.has(links[pair + from])) next.add(links[pair + to]);
      }
      nodes = next;
    }
    return nodes;
  }

  /** Whether `row` is the selected line itself at another stage, and no mere origin of it. */
  isOwn(row) {
    if (row === this.row) return true;
    if (this.relation(row) !== "linked") return false;
    if (row.node !== undefined && this.row.node !== undefined) return row.node === this.row.node;
    const own = this.kernel.uopOf(this.row);
    return row.uops ? row.uops.includes(own) : this.kernel.uopOf(row) === own;
  }

  /** How `row` is lit: "linked", "cause", "kin", or not at all. */
  relation(row) {
    if (row === this.row) return "linked";
    if (row.uops) {
      // Constants are shared between statements, so they do not tie two of them together.
      if (row.isC && this.row.isC) return "";
      if (row.uops.some((uop) => this.uops.has(uop))) return "linked";
      return row.inputs && this.kin.has(row.uops[0]) ? "kin" : "";
    }
    if (row.node === undefined) return "";
    if (this.nodes[row.stage].has(row.node)) return "linked";
    if (this.causes.has(row.node)) return "cause";
    const uop = this.kernel.uopOf(row);
    return this.row.node !== undefined && uop !== null && uop === this.kernel.uopOf(this.row)
      ? "kin"
      : "";
  }
}
