// A pane of lines. Rows are made a chunk at a time, as they come into view, so length costs little.

const ROW_HEIGHT = 19;
const CHUNK = 64;
const MOST_TICKS = 150;
const SHOWN_DIGITS = 17;
const SIDEWAYS_STEP = 120;

class Listing {
  /**
   * `options.cells(row)` gives what stands before and after a row's text, and `options.extra` their
   * width in characters. `options.overlay(first, count)` gives a drawing to lay over a chunk.
   */
  constructor(kernel, title, rows, onSelect, options = {}) {
    Object.assign(this, { kernel, title, rows, options });
    this.cursor = -1;
    this.selection = null;
    this.made = new Map();
    this.chunks = new Set();
    this.id = `pane${Listing.count++}`;
    this.textWidth = largest(rows.map((row) => row.text.length));
    this.sheet = element("div.sheet");
    this.sheet.style.height = `${rows.length * ROW_HEIGHT}px`;
    this.sheet.style.minWidth = `${this.textWidth + (options.extra ?? 4)}ch`;
    this.scroller = element(
      "div.scroller",
      { tabindex: 0, role: "listbox", "aria-label": title, onscroll: () => this.fillView() },
      options.top,
      rows.length ? this.sheet : element("p.empty", options.empty),
    );
    this.choose = (at) => rows.length && onSelect(this, clamp(at, 0, rows.length - 1));
    this.sheet.addEventListener("click", (event) => {
      const line = event.target.closest(".row");
      if (line) this.choose(Number(line.dataset.row));
    });
    this.ruler = element("div.ruler");
    const fold = element("button.fold", { title: "Fold or unfold" }, title);
    this.root = element(
      "section.pane",
      { "data-pane": options.key ?? title },
      element("div.heading", fold, options.tools),
      element("p.summary", { title: options.summary }, options.summary),
      element("div.frame", this.scroller, this.ruler),
    );
  }

  static count = 0;

  get isFolded() {
    return this.root.classList.contains("folded");
  }

  set isFolded(isFolded) {
    this.root.classList.toggle("folded", isFolded);
  }

  fillView() {
    const { scrollTop, clientHeight } = this.scroller;
    const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT / CHUNK));
    const last = Math.floor((scrollTop + clientHeight) / ROW_HEIGHT / CHUNK + 0.25);
    for (let chunk = first; chunk <= last && chunk * CHUNK < this.rows.length; chunk++) {
      if (this.chunks.has(chunk)) continue;
      this.chunks.add(chunk);
      const start = chunk * CHUNK;
      const lines = this.rows.slice(start, start + CHUNK).map((_, at) => this.#make(start + at));
      const block = element("div.chunk", lines, this.options.overlay?.(start, lines.length));
      block.style.top = `${start * ROW_HEIGHT}px`;
      this.sheet.append(block);
    }
  }

  #make(at) {
    const row = this.rows[at];
    const [before, after] = this.options.cells?.(row) ?? [];
    const text = element("span.text", coloured(row.narrow ?? row.text, row.isC || row.isPython));
    const attributes = { id: `${this.id}-${at}`, role: "option", "data-row": at };
    const line = element("div.row", attributes, before ?? [], text, after ?? []);
    const statement = row.isC
      ? row.uops?.length && at
      : this.kernel.statementOf.get(this.kernel.uopOf(row));
    if (statement) line.style.borderLeftColor = `hsl(${statement * 137.5} var(--stripe))`;
    this.made.set(at, line);
    this.#paint(at, line);
    return line;
  }

  #paint(at, line) {
    const row = this.rows[at];
    const isSelected = this.selection?.row === row;
    const classes = [MARKS[row.mark], this.selection?.relation(row), isSelected && "selected"];
    const isOwn = this.selection?.isOwn(row);
    line.className = ["row", ...classes, isOwn && "own", row === this.current && "current"]
      .filter(Boolean)
      .join(" ");
    line.setAttribute("aria-selected", isSelected);
  }

  /** Light the rows that `selection` is linked with, and bring the best of them into view. */
  show(selection) {
    this.selection = selection;
    this.made.forEach((line, at) => this.#paint(at, line));
    const relations = this.rows.map((row) => selection?.relation(row));
    const lit = relations.flatMap((relation, at) => (relation && relation !== "kin" ? [at] : []));
    const ticks = new Set(lit.map((at) => Math.floor((at / this.rows.length) * MOST_TICKS)));
    const tick = (at) => element("i", { style: `top:${(100 * at) / MOST_TICKS}%` });
    const overflows = this.rows.length * ROW_HEIGHT > this.scroller.clientHeight;
    this.ruler.replaceChildren(...(overflows ? [...ticks].map(tick) : []));
    this.options.onShow?.(selection);
    if (selection && (lit.length || relations.includes("kin"))) {
      const own = this.kernel.uopOf(selection.row);
      const choices = [
        (row) => row === selection.row,
        (row) => selection.isOwn(row),
        (row) => this.kernel.uopOf(row) === own,
      ].map((test) => lit.find((at) => test(this.rows[at])));
      this.cursor = choices.find((at) => at !== undefined) ?? lit[0] ?? relations.indexOf("kin");
      this.reveal(this.cursor);
      this.scroller.setAttribute("aria-activedescendant", `${this.id}-${this.cursor}`);
    }
    this.fillView();
  }

  /** Mark the row that the warp has just run. */
  point(row) {
    this.current = row;
    this.made.forEach((line, at) => this.#paint(at, line));
  }

  reveal(at) {
    const { scrollTop, clientHeight } = this.scroller;
    const room = clientHeight - (this.options.top?.offsetHeight ?? 0);
    const top = at * ROW_HEIGHT;
    if (top < scrollTop || top + ROW_HEIGHT > scrollTop + room)
      this.scroller.scrollTop = top - room / 3;
    this.fillView();
  }

  scrollSideways(direction) {
    this.scroller.scrollLeft += direction * SIDEWAYS_STEP;
  }

  /** The numbers of the rows that pass `test`. */
  matches(test) {
    return this.rows.flatMap((row, at) => (test(row) ? [at] : []));
  }

  /** Select the next of these rows, or the previous, going round at the end. */
  chooseNext(matches, direction = 1) {
    const ordered = direction > 0 ? matches : matches.toReversed();
    const found = ordered.find((at) => (at - this.cursor) * direction > 0) ?? ordered[0];
    if (found !== undefined) this.choose(found);
  }
}

function countsOf(stage) {
  return Object.entries(MARKS)
    .filter(([mark]) => stage.counts[mark])
    .map(([mark, name]) => element(`b.${name}`, `${mark}${stage.counts[mark]}`));
}

function stageListing(kernel, stage, onSelect) {
  const idle = stage.isListed ? "" : "It changed nothing here. ";
  return new Listing(kernel, stage.name, stage.rows, onSelect, {
    key: "pass",
    summary: idle + stage.summary,
    tools: element("span.counts", countsOf(stage)),
    cells: (row) => [element("span.mark", row.mark)],
    extra: 6,
  });
}

function assemblyListing(kernel, rows, onSelect) {
  const digits = Math.min(largest(rows.map((row) => row.encoding.length)), SHOWN_DIGITS);
  const bytes = (row) =>
    element("span.bytes", { style: `width:${digits + 1}ch`, title: row.encoding }, row.encoding);
  return new Listing(kernel, "Assembly", rows, onSelect, {
    summary: "The bar at the left is the registers alive. A line with ? says why it is there.",
    cells: (row) => [[pressureBar(kernel, row, 24), digits > 0 && bytes(row), whyBadge(row)]],
    extra: digits + 12,
  });
}

function whyBadge(row) {
  const why = row.note?.[1];
  return why
    ? element("span.badge", { title: why.replaceAll("`", "") }, "?")
    : element("span.badge.absent");
}
