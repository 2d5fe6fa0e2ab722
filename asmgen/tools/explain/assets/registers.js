// The view of live registers: a bar for each value's life, beside the code, under a chart of pressure.

const fileClass = (file) => `file${file % 6}`;
const isFlag = (file) => file.limit === 1;
const aliveAt = (kernel, place) =>
  kernel.files
    .filter((file) => !isFlag(file))
    .map((file) => `${file.pressure[place]} ${file.name}`)
    .join(", ");

/** The row at which the most registers of a file are alive. */
const peakRow = (kernel, file) =>
  kernel.body.find((row) => row.place === file.pressure.indexOf(file.peak));

/** Whether a register counts in the pressure at an instruction. A branch may keep it for its target. */
function isAlive({ spans, writes, reads }, place) {
  const last = reads.includes(place) ? place + 1 : place;
  return writes.includes(place) || spans.some(([start, end]) => start <= place && last <= end);
}

/** A row's live registers as one stacked bar, which is `width` pixels long at the fullest row. */
function pressureBar(kernel, row, width) {
  const bar = element("span.pressure", { style: `width:${width}px` });
  if (row.place === null) return bar;
  const total = kernel.files.reduce((sum, file) => sum + file.peak, 0);
  bar.title = `Alive: ${aliveAt(kernel, row.place)}`;
  kernel.files.forEach((file, at) => {
    bar.append(
      element(`i.${fileClass(at)}`, {
        style: `width:${(width * file.pressure[row.place]) / total}px`,
      }),
    );
  });
  return bar;
}

class RegisterView {
  static COUNTS_WIDTH = 30;

  constructor(kernel, onSelect) {
    const { registers, files } = kernel;
    this.kernel = kernel;
    this.rows = kernel.body;
    this.rowAt = new Map(this.rows.map((row, at) => [row.place, at]).reverse());
    this.pitch = clamp(Math.floor(480 / registers.length), 4, 16);
    this.width = this.#left(registers.length - 1) + this.pitch + 14;
    this.bars = [];
    const code =
      clamp(largest(this.rows.map((row) => (row.narrow ?? row.text).length)), 20, 68) + 1;
    this.offset = `calc(${code}ch + ${files.length * RegisterView.COUNTS_WIDTH + 24}px)`;

    const counts = (pick) =>
      files.map((file, at) => element(`span.count.${fileClass(at)}`, pick(file)));
    const top = element(
      "div.names",
      element("span.text", "registers alive:"),
      counts((file) => file.name),
      this.#names(),
    );
    this.listing = new Listing(kernel, "Live registers", this.rows, onSelect, {
      summary:
        "A bar runs from the instruction that writes a register (●) to the last that reads it (○).",
      top,
      extra: 64,
      cells: (row) => [
        [],
        [
          ...counts((file) => file.pressure[row.place] ?? ""),
          element("span.gap", { style: `width:${this.width + 16}px` }),
          whyBadge(row),
          element("span.meaning", row.note?.[0] ?? row.meaning),
        ],
      ],
      overlay: (first, count) => this.#draw(first, count),
      onShow: (selection) => this.#light(selection),
    });
    const { root, sheet } = this.listing;
    root.classList.add("ranges");
    root.style.setProperty("--code", `${code}ch`);
    sheet.style.minWidth = top.style.minWidth = `calc(${this.offset} + ${this.width}px + 64ch)`;
    this.alive = element("aside.pane.values", { tabindex: 0, "aria-label": "Values alive" });
    this.root = element(
      "div.stack",
      element(
        "div.charts",
        files.map((file, at) => !isFlag(file) && this.#chart(at)),
      ),
      element("div.beside", root, this.alive),
    );
  }

  #left(register) {
    return register * this.pitch + this.kernel.registers[register].file * 10;
  }

  #names() {
    const every = Math.ceil(13 / this.pitch);
    const labels = this.kernel.registers.map((register, at) => {
      const transform = `translate(${this.#left(at) + this.pitch / 2 + 4} 38) rotate(-90)`;
      return (
        at % every === 0 &&
        shape("text", { transform, class: fileClass(register.file) }, register.name)
      );
    });
    return shape("svg", { width: this.width, height: 42, style: `left:${this.offset}` }, labels);
  }

  #draw(first, count) {
    const drawing = shape("svg", {
      width: this.width,
      height: count * ROW_HEIGHT,
      style: `left:${this.offset}`,
    });
    const rowOf = (place) => (this.rowAt.get(place) ?? (place < 0 ? -1 : place)) - first;
    const middle = (place) => (rowOf(place) + 0.5) * ROW_HEIGHT;
    const isHere = (place) => rowOf(place) >= 0 && rowOf(place) < count;
    const thickness = Math.max(2, this.pitch * 0.4);
    this.kernel.registers.forEach((register, at) => {
      const x = this.#left(at) + this.pitch / 2;
      const group = shape("g", { class: fileClass(register.file), "data-register": register.name });
      for (const [start, end] of register.spans) {
        if (rowOf(end) < 0 || rowOf(start) >= count) continue;
        const bar = shape(
          "rect",
          {
            x: x - thickness / 2,
            y: middle(start),
            width: thickness,
            height: middle(end) - middle(start),
          },
          shape("title", {}, `${register.name}: alive for ${plural(end - start, "instruction")}`),
        );
        bar.addEventListener("click", () =>
          this.listing.choose(this.rowAt.get(Math.max(start, 0))),
        );
        this.bars.push({ bar, register, start, end });
        this.#lightBar(this.bars.at(-1));
        group.append(bar);
      }
      const radius = Math.max(1.8, this.pitch * 0.24);
      const dot = (kind) => (place) =>
        shape("circle", { class: kind, cx: x, cy: middle(place), r: radius });
      group.append(...register.reads.filter(isHere).map(dot("read")));
      group.append(...register.writes.filter(isHere).map(dot("write")));
      if (group.firstChild) drawing.append(group);
    });
    return drawing;
  }

  #light(selection) {
    this.place = this.rows.find(
      (row) => row.place !== null && row.node === selection?.row.node,
    )?.place;
    this.bars.forEach((each) => this.#lightBar(each));
    this.alive.replaceChildren(...this.#values());
    for (const needle of this.root.querySelectorAll(".needle")) {
      needle.setAttribute("x1", (this.place ?? -9) + 0.5);
      needle.setAttribute("x2", (this.place ?? -9) + 0.5);
    }
  }

  /** What is alive at the selected line, by the instructions that wrote it. */
  #values() {
    const { kernel, place } = this;
    if (place === undefined) {
      return [
        element("p.empty", "Select a line to list what is alive there. Press m for the peak."),
      ];
    }
    const alive = kernel.registers.filter(
      (each) => !isFlag(kernel.files[each.file]) && isAlive(each, place),
    );
    const writers = Map.groupBy(alive, ({ writes }) => writes.findLast((at) => at <= place) ?? -1);
    const entry = ([writer, registers]) => {
      const at = this.rowAt.get(writer);
      return element(
        "button.link",
        { onclick: () => this.listing.choose(at ?? 0) },
        element(
          "span.held",
          registers.map(({ name, file }) => element(`b.${fileClass(file)}`, name)),
        ),
        element(
          "span.code",
          writer < 0 ? "set at the launch" : coloured(squeezed(this.rows[at].text)),
        ),
      );
    };
    return [
      element("h3", `Alive here: ${aliveAt(kernel, place)}`),
      element("p.note", "Each with the latest line above that writes it."),
      ...[...writers].sort(([a], [b]) => a - b).map(entry),
    ];
  }

  /** The values that the selected instruction reads or writes stand out. */
  #lightBar({ bar, register, start, end }) {
    const place = this.place;
    const isUsed =
      start === place || (start < place && place <= end && register.reads.includes(place));
    bar.classList.toggle("used", isUsed);
  }

  #chart(index) {
    const { name, used, limit, slots, pressure, peak } = this.kernel.files[index];
    const height = Math.max(used, peak, 1);
    const outline = pressure.map((count, at) => `V${height - count}H${at + 1}`).join("");
    const plot = shape(
      "svg",
      { viewBox: `0 0 ${pressure.length} ${height}`, preserveAspectRatio: "none", role: "img" },
      shape("title", {}, `${name} registers alive at each instruction`),
      shape("path", { d: `M0 ${height}${outline}V${height}Z` }),
      shape("line", { class: "needle", x1: -9, x2: -9, y1: 0, y2: height }),
    );
    plot.addEventListener("click", (event) => {
      const box = plot.getBoundingClientRect();
      this.listing.choose(
        this.rowAt.get(Math.floor(((event.clientX - box.left) / box.width) * pressure.length)) ?? 0,
      );
    });
    const figures = [
      `${used} used${limit ? ` of ${limit}` : ""}`,
      slots && plural(slots, "spill slot"),
    ];
    const onclick = () => this.listing.choose(this.rowAt.get(pressure.indexOf(peak)));
    const caption = element(
      "figcaption",
      element("b", name),
      element("button.peak", { title: "Go to the peak (m)", onclick }, `peak ${peak}`),
      `${figures.filter(Boolean).join(" · ")}`,
    );
    return element(
      `figure.${fileClass(index)}`,
      { style: `flex-grow:${index ? 1 : 3}` },
      caption,
      plot,
    );
  }
}

/** `value` is as in "12 of 16 warps". */
function occupancyFigure(value, remark) {
  const [warps = 0, most = 0] = value.match(/\d+/g)?.map(Number) ?? [];
  const lamps = Array.from({ length: most }, (_, at) => element(at < warps ? "i.on" : "i.off"));
  const caption = element("figcaption", element("b", "Occupancy"), ` ${value}`);
  return element("figure.occupancy", caption, element("div.mask", lamps), element("small", remark));
}
