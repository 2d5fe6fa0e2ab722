// The view of one warp. The state after a step is found by replaying the trace up to it.

const MOST_CELLS = 192;
const BYTE_FLOAT = /^e\dm\d/;
const FLOAT = /^(b?f\d|e\dm)/;
const scratch = new DataView(new ArrayBuffer(8));

/** A float from its bits, given the widths of its exponent and fraction. */
function smallFloat(bits, exponentBits, fractionBits) {
  const top = (1 << exponentBits) - 1;
  const exponent = (bits >> fractionBits) & top;
  const fraction = (bits & ((1 << fractionBits) - 1)) / (1 << fractionBits);
  const sign = (bits >> (exponentBits + fractionBits)) & 1 ? -1 : 1;
  if (exponent === top) return fraction ? NaN : sign * Infinity;
  return sign * (exponent ? 1 + fraction : 2 * fraction) * 2 ** (exponent - (top >> 1));
}

/** A float of 8 bits. Only e5m2 has infinities: the others give up just one pattern or two, to NaN. */
function byteFloat(bits, type) {
  if (type === "e5m2") return smallFloat(bits, 5, 2);
  const isFnuz = type.endsWith("fnuz");
  if (isFnuz ? bits === 0x80 : (bits & 0x7f) === 0x7f) return NaN;
  const exponentBits = Number(type[1]);
  const bias = 2 ** (exponentBits - 1) - (isFnuz ? 0 : 1);
  // With a wider exponent, whose bias is 127, no pattern is special.
  const size = smallFloat(bits & 0x7f, 8, 7 - exponentBits) * 2 ** (127 - bias);
  return bits & 0x80 ? -size : size;
}

function asFloat(value, type) {
  if (BYTE_FLOAT.test(type)) return byteFloat(Number(value), type);
  if (type === "f16") return smallFloat(Number(value & 0xffffn), 5, 10);
  if (type === "bf16") return smallFloat(Number(value & 0xffffn), 8, 7);
  scratch.setBigUint64(0, value);
  return type === "f64" ? scratch.getFloat64(0) : scratch.getFloat32(4);
}

/** How many bits an element of a type has, or 0 for no type. "u8x4" is four of "u8". */
function bitsOf(type) {
  return BYTE_FLOAT.test(type) ? 8 : Number(/\d+/.exec(type)?.[0] ?? 0);
}

/** With enough digits to tell it from its neighbours, and all of them if it is short and whole. */
function spellFloat(number, bits) {
  if (!Number.isFinite(number)) return String(number).replace("Infinity", "inf");
  const size = Math.abs(number);
  if (Number.isInteger(number) && size < 1e10)
    return Object.is(number, -0) ? "-0.0" : `${number}.0`;
  const rounded = (digits) => Number(number.toPrecision(digits));
  let shown = bits < 32 ? rounded(5) : number;
  if (bits === 32)
    shown = [1, 2, 3, 4, 5, 6, 7, 8, 9].map(rounded).find((x) => Math.fround(x) === number);
  return size < 1e-3 || size >= 1e10 ? shown.toExponential() : String(shown);
}

class Stepper {
  constructor(kernel, onSelect) {
    const trace = (this.trace = kernel.data.trace);
    this.kernel = kernel;
    this.lane = this.at = 0;
    this.lanes = trace.lanes.map((text) => this.#parseLanes(text));
    this.buffers = trace.buffers.map(([name, address, size]) => ({ name, address, size }));
    this.accesses = trace.accesses.map(([step, isStore, where, row, size, cost, leastCost]) => {
      const buffer = this.buffers[where]?.name;
      return { step, isStore, buffer, offsets: this.lanes[row], size, cost, leastCost };
    });
    this.known = new Map(kernel.registers.map((register) => [register.name, register]));
    this.listing = assemblyListing(kernel, kernel.body, onSelect);

    const button = (name, label, title, onclick) =>
      element("button", { id: name, title, onclick }, label);
    const oninput = () => this.seek(Number(this.slider.value));
    this.slider = element("input", {
      type: "range",
      max: trace.steps.length,
      "aria-label": "Step",
      oninput,
    });
    const formats = ["auto", "float", "integer", "hex"].map((name) => element("option", name));
    this.format = element(
      "select",
      { "aria-label": "Show values as", onchange: () => this.draw() },
      formats,
    );
    this.status = element("output", { id: "step-status" });
    this.now = element("div.now");
    const region = (label) => ({ tabindex: 0, role: "region", "aria-label": label });
    this.scalars = element("div.cells.scalars", region("Scalar registers"));
    this.memory = element("div.memory", region("Memory"));
    this.access = element("div.access", region("Sectors and banks"));
    this.grid = element("div.grid", region("Registers by lane"));
    this.root = element(
      "section.pane.warp",
      element(
        "div.controls",
        button("step-first", "Start", "To the launch", () => this.seek(0)),
        button("step-back", "◀ Back", "One instruction back (←)", () => this.seek(this.at - 1)),
        button("step-forward", "Step ▶", "One instruction forward (→)", () =>
          this.seek(this.at + 1),
        ),
        button("step-run", "Run to line", "To the selected line (r)", () => this.runToLine()),
        button("step-last", "End", "To the last step", () => this.seek(Infinity)),
        this.slider,
        this.status,
        this.format,
      ),
      element(
        "p.inputs",
        prose(
          kernel.data.hasOwnInputs
            ? "These are the script's own values, so this page holds some of its data."
            : "The inputs are made up: each buffer that is read counts upward. `--inputs own` uses the script's.",
        ),
      ),
      this.now,
      this.scalars,
      this.grid,
      this.accesses.length > 0 && this.access,
      this.memory,
    );
    this.#buildRegisters();
    this.#findCells();
  }

  #parseLanes(text) {
    const [first, step] = text
      .split("+")
      .map((digits) => digits.split(",").map((x) => (x ? BigInt(`0x${x}`) : null)));
    return step ? this.trace.threads.map((_, lane) => first[0] + BigInt(lane) * step[0]) : first;
  }

  #buildRegisters() {
    const { initial, steps, threads } = this.trace;
    const isScalar = new Map(
      [...initial, ...steps.flatMap((step) => step[2])].map((write) => [write[0], write[3]]),
    );
    const heads = threads.map((thread, lane) =>
      element(
        "th",
        { title: `thread (${thread.join(", ")})`, onclick: () => this.follow(lane) },
        lane,
      ),
    );
    this.heads = heads;
    this.views = new Map();
    const body = element("tbody");
    for (const name of [...isScalar.keys()].sort(
      new Intl.Collator("en", { numeric: true }).compare,
    )) {
      const cells = isScalar.get(name) ? [element("span")] : threads.map(() => element("td"));
      const root = isScalar.get(name)
        ? element("div.cell", element("small", name), cells)
        : element("tr", element("th", name), cells);
      root.dataset.register = name;
      (isScalar.get(name) ? this.scalars : body).append(root);
      this.views.set(name, { root, cells, isScalar: isScalar.get(name) });
    }
    this.grid.append(
      element("table", element("thead", element("tr", element("th", "lane"), heads)), body),
    );
  }

  /**
   * Each element of memory that the warp touches, with all that happens to it. An area has a part
   * for each owner, which also lists its elements by the steps that touch them.
   */
  #findCells() {
    this.areas = new Map();
    this.trace.steps.forEach(([, , , transfers], index) => {
      for (const [isStore, where, bits, offsets, values, before, type] of transfers) {
        const isGlobal = where in this.buffers;
        const name = isGlobal ? this.buffers[where].name : where;
        const bytes = (bitsOf(type) || bits) / 8;
        if (!this.areas.has(name))
          this.areas.set(name, { name, type: isGlobal ? type : "", parts: new Map() });
        const { parts } = this.areas.get(name);
        const width = Math.min(bytes, bits / 8);
        this.lanes[offsets].forEach((start, lane) => {
          if (start === null) return;
          // Each thread has local memory of its own, at the same addresses.
          const owner = where === "local" ? lane : null;
          if (!parts.has(owner)) parts.set(owner, { cells: new Map(), accesses: [] });
          const { cells, accesses } = parts.get(owner);
          if (accesses.at(-1)?.step !== index + 1) accesses.push({ step: index + 1, cells: [] });
          for (let byte = 0; byte < bits / 8; byte += width) {
            const piece = (row) =>
              BigInt.asUintN(8 * width, (this.lanes[row][lane] ?? 0n) >> BigInt(8 * byte));
            const offset = Number(start) + byte;
            if (!cells.has(offset)) {
              const first = isStore ? (before === null ? null : piece(before)) : piece(values);
              const label = isGlobal && width === bytes ? `[${offset / bytes}]` : `+${offset}`;
              cells.set(offset, { offset, label, bits: 8 * width, first, events: [] });
            }
            const event = { step: index + 1, isStore, lane, value: piece(values), type };
            cells.get(offset).events.push(event);
            accesses.at(-1).cells.push(cells.get(offset));
          }
        });
      }
    });
  }

  seek(step) {
    this.at = clamp(step, 0, this.trace.steps.length);
    const row = this.kernel.assembly[this.trace.steps[this.at - 1]?.[0]];
    this.draw();
    this.listing.point(row);
    if (this.listing.rows.includes(row)) this.listing.choose(this.listing.rows.indexOf(row));
    for (const news of [
      this.grid.querySelector("tr.written"),
      this.memory.querySelector(".stored, .loaded"),
    ]) {
      const [box, frame] = [news, news?.closest(".grid, .memory")].map((each) =>
        each?.getBoundingClientRect(),
      );
      if (news && (box.top < frame.top + 20 || box.bottom > frame.bottom)) {
        news.closest(".grid, .memory").scrollTop += box.top - frame.top - 40;
      }
    }
  }

  follow(lane) {
    this.lane = clamp(lane, 0, this.trace.threads.length - 1);
    this.draw();
    this.heads[this.lane].scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  runToLine() {
    if (!this.listing.selection) {
      this.status.textContent = "Select a line to run to.";
      return;
    }
    const target = this.kernel.assembly.indexOf(this.listing.rows[this.listing.cursor]);
    const visits = this.trace.steps.flatMap((step, at) => (step[0] === target ? [at + 1] : []));
    if (visits.length) this.seek(visits.find((step) => step > this.at) ?? visits[0]);
    else this.status.textContent = "The trace never reaches that line.";
  }

  /** Each register's lanes after `count` steps, with the step that last wrote it. */
  #state(count) {
    const state = new Map();
    const apply = (writes, step) => {
      for (const [name, bits, values, , type] of writes) {
        const old = state.get(name);
        const fresh = this.lanes[values];
        state.set(name, {
          bits,
          step,
          fresh,
          // A lane that was off keeps its value, and so the type of that too.
          types: fresh.map((value, lane) => (value === null ? (old?.types[lane] ?? "") : type)),
          values: fresh.map((value, lane) => value ?? old?.values[lane] ?? null),
        });
      }
    };
    apply(this.trace.initial, 0);
    this.trace.steps.slice(0, count).forEach(([, , writes], at) => apply(writes, at + 1));
    return state;
  }

  /** `type` is one of `value_types.py`. A value is never taken for a float by its looks. */
  #spell(value, bits, type) {
    if (value === null || value === undefined) return "·";
    if (bits === 1) return String(value);
    const format = this.format.value;
    const hex = `0x${value.toString(16)}`;
    const [element, count = 1] = type.split("x");
    const width = bitsOf(element);
    const isFloat = FLOAT.test(element);
    if (format === "hex") return hex;
    if (format === "float" && !(isFloat && width <= bits))
      return bits < 16 ? hex : spellFloat(asFloat(value, `f${bits}`), bits);
    if (format === "integer" && (isFloat || !width || width > bits))
      return String(BigInt.asIntN(bits, value));
    if (type === "bits" || width > bits) return hex;
    if (width) {
      const parts = Array.from({ length: Number(count) }, (_, at) => {
        const part = BigInt.asUintN(width, value >> BigInt(at * width));
        if (isFloat) return spellFloat(asFloat(part, element), width);
        return String(element.startsWith("u") ? part : BigInt.asIntN(width, part));
      });
      return parts.join(" | ");
    }
    const buffer = this.buffers.find(
      ({ address, size }) => address <= value && value <= address + size,
    );
    if (buffer) return `${buffer.name}+${value - BigInt(buffer.address)}`;
    const integer = String(BigInt.asIntN(bits, value));
    return integer.length > 7 ? hex : integer;
  }

  #spellRegister(name, register, lane) {
    const value = register?.values[lane];
    // What the compiler does not allocate is a mask or a flag, such as EXEC.
    const type = this.known.size && !this.known.has(name) ? "bits" : register?.types[lane];
    return this.#spell(value, register?.bits, type);
  }

  draw() {
    const { steps, threads, isCut } = this.trace;
    const [line, mask = 2 ** threads.length - 1] = steps[this.at - 1] ?? [];
    const row = this.kernel.assembly[line];
    const isOn = (lane) => Boolean((mask >>> lane) & 1);
    const state = this.#state(this.at);
    this.slider.value = this.at;
    this.status.textContent = `step ${this.at} of ${isCut ? "the first " : ""}${steps.length}`;
    this.heads.forEach(
      (head, lane) =>
        (head.className = `${isOn(lane) ? "" : "off"} ${lane === this.lane ? "followed" : ""}`),
    );
    for (const [name, view] of this.views) {
      const register = state.get(name);
      const isWritten = this.at > 0 && register?.step === this.at;
      const spans = Number.isInteger(row?.place) && this.known.get(name)?.spans;
      const isDead = spans && !spans.some(([start, end]) => start <= row.place && row.place <= end);
      view.root.classList.toggle("written", isWritten);
      view.root.classList.toggle("dead", Boolean(isDead) && !isWritten);
      const version = `${register?.step} ${isWritten} ${this.format.value}`;
      if (view.version === version) continue;
      view.version = version;
      view.cells.forEach((cell, lane) => {
        cell.textContent = this.#spellRegister(name, register, lane);
        cell.className = isWritten && register.fresh[lane] !== null ? "fresh" : "";
      });
    }
    this.#drawNow(row, isOn, state);
    this.#drawAccess();
    this.memory.replaceChildren(...[...this.areas.values()].map((area) => this.#drawArea(area)));
  }

  #drawNow(row, isOn, state) {
    const { steps, threads, isCut, fault } = this.trace;
    const values = (names, from) =>
      names
        .filter((name) => from.has(name))
        .map(
          (name) =>
            `${name} = ${this.#spellRegister(name, from.get(name), this.views.get(name).isScalar ? 0 : this.lane)}`,
        )
        .join(", ");
    let story = "The registers that the launch sets. Step forward with →.";
    if (row) {
      const read = this.kernel.registers
        .filter((each) => each.reads.includes(row.place))
        .map((each) => each.name);
      const writes = steps[this.at - 1][2];
      const names = (isScalar) => writes.filter((x) => x[3] === isScalar).map((x) => x[0]);
      const inputs = values(read, this.#state(this.at - 1));
      const [own, shared] = [values(names(0), state), values(names(1), state)];
      const told = (outputs) =>
        [inputs && `read ${inputs}`, outputs && `wrote ${outputs}`].filter(Boolean).join("; ");
      // A scalar register is the warp's, whichever lanes are on.
      if (shared && !own && read.every((name) => this.views.get(name)?.isScalar)) {
        story = `The warp: ${told(shared)}`;
      } else {
        story = isOn(this.lane)
          ? `Lane ${this.lane}: ${told(own) || "no register changed"}`
          : `Lane ${this.lane} (off): nothing happened`;
        if (shared) story += `. The warp: wrote ${shared}`;
      }
    }
    const lamps = threads.map((_, lane) =>
      element(`i.${isOn(lane) ? "on" : "off"}${lane === this.lane ? ".followed" : ""}`, {
        title: `lane ${lane}`,
        onclick: () => this.follow(lane),
      }),
    );
    const active = threads.filter((_, lane) => isOn(lane)).length;
    const excuse = this.kernel.data.hasOwnInputs ? "" : "\nThe made-up inputs may be its cause.";
    const ending =
      (fault && fault + excuse) ??
      (isCut ? "The warp goes on, but the trace ends here: `--steps` makes it longer." : "");
    this.now.replaceChildren();
    fill(this.now, {}, [
      element(
        "div.line",
        row ? coloured(squeezed(row.text)) : "Warp 0 of block (0, 0, 0), on the simulator",
      ),
      element("div.story", story),
      element(
        "div.mask",
        element("span", "Mask"),
        lamps,
        element("span", `${active} of ${plural(threads.length, "lane")} on`),
      ),
      this.at === steps.length && ending && element("p.ending", prose(ending)),
    ]);
  }

  /** The latest step that went to memory. */
  #drawAccess() {
    const latest = this.accesses.findLast(({ step }) => step <= this.at)?.step;
    const figures = this.accesses
      .filter(({ step }) => step === latest)
      .map((access) => accessFigure(access, this.trace.sectorBytes, this.lane));
    const hint = element(
      "p",
      "A load or a store will show here the sectors or banks that it touches.",
    );
    this.access.classList.toggle("past", latest !== this.at);
    this.access.replaceChildren(...(figures.length ? figures : [hint]));
  }

  #drawArea({ name, type, parts }) {
    const { cells = new Map(), accesses } = parts.get(null) ?? parts.get(this.lane) ?? {};
    let chosen = cells.values();
    let caption = name === "local" ? `lane ${this.lane}'s own memory` : type || "memory";
    if (cells.size > MOST_CELLS) {
      caption += `: just one access, of the ${plural(cells.size, "element")} that the warp touches`;
      chosen = new Set((accesses.findLast(({ step }) => step <= this.at) ?? accesses[0]).cells);
    }
    const shown = [...chosen].sort((a, b) => a.offset - b.offset);
    const boxes = shown.map((cell) => {
      const past = cell.events.filter((event) => event.step <= this.at);
      const now = past.filter((event) => event.step === this.at);
      const kind = now.length
        ? now[0].isStore
          ? ".stored"
          : ".loaded"
        : past.length
          ? ""
          : ".untouched";
      const title = now.length ? `lane ${now.map((event) => event.lane).join(", ")}` : undefined;
      const { value, type } = past.at(-1) ?? { ...cell.events[0], value: cell.first };
      const text = this.#spell(value, cell.bits, type.replace(/x\d+$/, ""));
      return element(
        `div.cell${kind}`,
        { title },
        element("small", cell.label),
        element("span", text),
      );
    });
    return element(
      "div.area",
      { "data-area": name },
      element("h3", name, element("span", caption)),
      element("div.cells", boxes),
    );
  }
}
