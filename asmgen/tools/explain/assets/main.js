// The page's state (a kernel, a view, a pass and a selection), and the keys that change it.

const SCROLLING_KEY = /^((Arrow|Page)(Up|Down)|Home|End)$/;
// These have no lines to select, so the browser scrolls them.
const REGIONS = ".scalars, .grid, .access, .memory, .values, .schedule";

class Page {
  constructor() {
    this.articles = [...byId("records").children];
    this.view = "stages";
    this.showsHostC = false;
    this.folded = new Set();
    const option = (article, at) => {
      const { place, size } = article.dataset;
      return element(
        "option",
        this.articles.length > 1 && `${at + 1}. `,
        article.firstChild.textContent,
        place && ` from ${place}`,
        size && ` (${size} instructions)`,
      );
    };
    fill(
      byId("kernel"),
      { onchange: (event) => this.open(event.target.selectedIndex) },
      this.articles.map(option),
    );
    for (const button of byId("views").children)
      button.addEventListener("click", () => this.setView(button.dataset.view));
    byId("theme").addEventListener("click", switchTheme);
    byId("show-help").addEventListener("click", () => byId("help").showModal());
    byId("close-help").addEventListener("click", () => byId("help").close());
    byId("find").addEventListener("keydown", (event) => this.#find(event));
    byId("find").addEventListener("input", () => this.#count());
    byId("panes").addEventListener("focusin", (event) => {
      this.#activate(this.#listingAround(event.target) ?? this.active);
    });
    byId("panes").addEventListener("click", (event) => {
      if (event.target.matches(".fold")) this.#fold(this.#listingAround(event.target));
    });
    document.addEventListener("keydown", (event) => this.#press(event));
    window.addEventListener("resize", () => this.listings.forEach((each) => each.fillView()));
    window.addEventListener("hashchange", () => this.#goToAddress());
    // Browsers limit how often an address may change, so a key that is held down waits for its end.
    for (const type of ["keyup", "click", "change"])
      document.addEventListener(type, () => this.#keepAddress());
    this.#goToAddress();
  }

  #keepAddress() {
    const address = addressOf(this);
    // A notebook's frame has no address of its own.
    if (address !== location.hash && location.protocol !== "about:")
      history.replaceState(null, "", address);
  }

  #goToAddress() {
    const { index, view, pass, pane, line, step, lane } = readAddress(location.hash);
    const views = [...byId("views").children].map((button) => button.dataset.view);
    this.view = views.includes(view) ? view : views[0];
    this.showsHostC = pane === "host-c";
    this.open(index, pass);
    if (step || lane) {
      this.#startStepper();
      this.stepper?.seek(step);
      this.stepper?.follow(lane);
    }
    const row = rowsByName(this.kernel).get(pane)?.[line];
    if (!row) return;
    this.select(row);
    this.#turnTo(this.listings.find((each) => each.rows.includes(row)) ?? this.active);
  }

  open(index, pass = this.stage?.name) {
    this.index = byId("kernel").selectedIndex = clamp(index, 0, this.articles.length - 1);
    const { data, stages } = (this.kernel = new Kernel(this.articles[this.index]));
    this.stage = stages.find((stage) => stage.name === pass) ?? stages[0];
    this.selection = this.stepper = null;
    const sizes = (axes, noun) =>
      axes[1] * axes[2] === 1
        ? plural(axes[0], noun)
        : `${axes.join("×").replace(/×1$/, "")} ${noun}s`;
    const launch = `${sizes(data.grid, "block")} of ${sizes(data.block, "thread")}`;
    const inputs = [
      data.hasOwnInputs ? "the script's own" : "made up",
      ...Object.entries(data.variables).map(([name, value]) => `${name} = ${value}`),
    ];
    const facts = [
      [data.target, data.chip],
      ["Launch", launch],
      ["Inputs", inputs.join(", "), "Shapes and constants are the script's: they are in the code."],
      ...data.facts,
    ];
    byId("facts").replaceChildren(
      ...facts.map(([term, value, remark]) =>
        element("div", { title: remark }, element("dt", term), element("dd", value)),
      ),
    );
    const [place, text, caller] = data.source ?? [];
    const onclick = () => this.setView("schedule");
    byId("source").replaceChildren();
    fill(byId("source"), {}, [
      place && element("b", place),
      text && element("code", { title: text }, text),
      caller && element("span", `called from ${caller}`),
      element("button.plain", { onclick }, "Schedule: ", prose(data.schedule.summary)),
    ]);
    const chip = (stage) => {
      const attributes = {
        title: stage.summary,
        "data-pass": stage.name,
        onclick: () => this.setStage(stage),
      };
      return element(
        stage.isListed ? "button" : "button.idle",
        attributes,
        stage.name,
        countsOf(stage),
      );
    };
    byId("passes").replaceChildren(...stages.map(chip));
    this.setView(this.view);
  }

  setView(view) {
    const hadFocus = byId("panes").contains(document.activeElement);
    const place = this.view === view ? this.listings?.indexOf(this.active) : undefined;
    this.view = byId("app").dataset.view = view;
    for (const button of byId("views").children)
      button.setAttribute("aria-pressed", button.dataset.view === view);
    const builders = {
      stages: this.#stages,
      columns: this.#columns,
      registers: this.#registers,
      step: this.#step,
      schedule: () => [scheduleView(this.kernel.data.schedule)],
    };
    this.listings = [];
    byId("panes").replaceChildren(...builders[view].call(this));
    const first = view === "columns" ? this.#passListing : undefined;
    this.#turnTo(this.listings[place] ?? first ?? this.listings.at(-1));
    const assembly = this.listings.find((each) => each.rows === this.kernel.assembly);
    if (assembly) {
      assembly.cursor = assembly.rows.indexOf(this.kernel.body[0]) - 1;
      assembly.scroller.scrollTop = assembly.cursor * ROW_HEIGHT;
    }
    if (view === "step") this.stepper?.draw();
    this.#markStage();
    this.#show();
    if (hadFocus) this.#focus();
  }

  #listingAround(node) {
    return this.listings.find((each) => each.root.contains(node));
  }

  /** Give the keys to `listing`, or if it is folded to the nearest one that is open. */
  #activate(listing) {
    const at = this.listings.indexOf(listing);
    const isOpen = (each) => !each.isFolded;
    this.active = this.listings.slice(at).find(isOpen) ?? this.listings.findLast(isOpen);
    for (const each of this.listings) each.root.classList.toggle("active", each === this.active);
    this.#count();
  }

  /** The same, and bring it onto the screen. */
  #turnTo(listing) {
    this.#activate(listing);
    this.active?.root.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  /** The pane that the keys act on. If that was scrolled away, the nearest in view takes over. */
  get #current() {
    const frame = byId("panes").getBoundingClientRect();
    const boxOf = (listing) => listing.root.getBoundingClientRect();
    const share = (listing) => {
      const { left, right, width } = boxOf(listing);
      const seen = Math.min(right, frame.right) - Math.max(left, frame.left);
      return listing.isFolded ? 0 : seen / Math.min(width, frame.width);
    };
    const isSeen = (listing) => share(listing) >= 0.45;
    if (this.active && !isSeen(this.active)) {
      const seen = this.listings.filter(isSeen);
      this.#turnTo(seen.at(boxOf(this.active).left < frame.left ? 0 : -1) ?? this.active);
    }
    return this.active;
  }

  #focus() {
    const pane = this.active?.scroller ?? byId("panes").querySelector(".schedule");
    pane?.focus({ preventScroll: true });
  }

  /** A name for a pane's place, which outlasts the kernel and the pass that it shows. */
  #placeOf(listing) {
    return `${this.view} ${this.view === "columns" ? listing.title : listing.root.dataset.pane}`;
  }

  #fold(listing) {
    listing.isFolded = !listing.isFolded;
    this.folded[listing.isFolded ? "add" : "delete"](this.#placeOf(listing));
    this.#activate(listing);
    if (!listing.isFolded) listing.show(this.selection);
  }

  #choose = (listing, at) => {
    this.#activate(listing);
    this.select(listing.rows[at]);
  };

  #keep(listing, place = this.listings.length) {
    this.listings[place] = listing;
    listing.isFolded = this.folded.has(this.#placeOf(listing));
    return listing.root;
  }

  #sources() {
    const { uops, c, hostC, data } = this.kernel;
    if (data.isBuilt) {
      const summary = "The lines of your function that made instructions.";
      return [new Listing(this.kernel, "Python", uops, this.#choose, { summary })];
    }
    const choice = (label, isHost) => {
      const onclick = () => {
        this.showsHostC = isHost;
        this.setView(this.view);
      };
      return element("button", { "aria-pressed": this.showsHostC === isHost, onclick }, label);
    };
    return [
      new Listing(this.kernel, "UOps", uops, this.#choose, {
        summary: "The kernel as tinygrad hands it over.",
      }),
      new Listing(this.kernel, "Reference C", this.showsHostC ? hostC : c, this.#choose, {
        key: "C",
        tools: element("span.choices", choice("GPU", false), choice("Host", true)),
        summary: this.showsHostC
          ? "What asmgen compare runs. It has UOps of its own, so no links."
          : "tinygrad's OpenCL C for these same UOps.",
        empty: "tinygrad has no such C for this kernel.",
      }),
    ];
  }

  #between(stages) {
    const passes = stages.map((stage) => stageListing(this.kernel, stage, this.#choose));
    const assembly = assemblyListing(this.kernel, this.kernel.assembly, this.#choose);
    return [...this.#sources(), ...passes, assembly].map((each) => this.#keep(each));
  }

  #stages() {
    return this.#between(this.stage ? [this.stage] : []);
  }

  #columns() {
    return this.#between(this.kernel.stages.filter((stage) => stage.isListed));
  }

  #registers() {
    if (!this.kernel.registers.length || this.kernel.body === this.kernel.assembly) {
      return [element("p.empty", "This kernel's registers cannot be tied to its text.")];
    }
    const view = new RegisterView(this.kernel, this.#choose);
    this.#keep(view.listing);
    const [, value, remark] = this.kernel.data.facts.find(([name]) => name === "Occupancy") ?? [];
    if (value) view.root.firstChild.append(occupancyFigure(value, remark));
    return [view.root];
  }

  #startStepper() {
    if (typeof this.kernel.data.trace !== "string")
      this.stepper ??= new Stepper(this.kernel, this.#choose);
  }

  #step() {
    this.#startStepper();
    if (!this.stepper) return [element("p.empty", this.kernel.data.trace)];
    return [this.#keep(this.stepper.listing), this.stepper.root];
  }

  get #passListing() {
    return this.listings.find((each) => each.rows === this.stage?.rows);
  }

  setStage(stage) {
    const old = this.#passListing;
    this.stage = stage;
    if (this.view === "stages") {
      const listing = stageListing(this.kernel, stage, this.#choose);
      const hadFocus = old.root.contains(document.activeElement);
      old.root.replaceWith(this.#keep(listing, this.listings.indexOf(old)));
      if (this.active === old) this.#activate(listing);
      if (hadFocus) this.#focus();
      listing.reveal(stage.rows.findIndex((row) => row.mark));
      listing.show(this.selection);
    }
    this.#markStage();
    if (this.view === "columns" && this.#passListing) {
      this.#activate(this.#passListing);
      if (byId("panes").contains(document.activeElement)) this.#focus();
    }
    this.#passListing?.root.scrollIntoView({ block: "nearest", inline: "center" });
  }

  #markStage() {
    [...byId("passes").children].forEach((chip, at) =>
      chip.setAttribute("aria-pressed", at === this.stage.index),
    );
    byId("passes").children[this.stage?.index]?.scrollIntoView({ block: "nearest" });
  }

  #turnStage(direction) {
    const listed = this.kernel.stages.filter(
      (stage) => stage.isListed && (stage.index - this.stage.index) * direction > 0,
    );
    if (listed.length) this.setStage(listed.at(direction > 0 ? 0 : -1));
  }

  #turnKernel(direction) {
    if (this.articles[this.index + direction]) this.open(this.index + direction);
  }

  select(row) {
    this.selection = row && new Selection(this.kernel, row);
    this.#show();
  }

  #show() {
    for (const listing of this.listings) listing.show(this.selection);
    const go = (row, stage) => {
      if (stage !== undefined) {
        if (this.view !== "columns" && this.view !== "stages") this.setView("stages");
        this.setStage(this.kernel.stages[stage]);
      }
      this.select(row);
      // The link that had the focus is gone now.
      this.#turnTo(this.listings.find((each) => each.rows.includes(row)) ?? this.active);
      this.#focus();
    };
    byId("inspector").replaceChildren(...inspect(this.kernel, this.selection, go));
    this.#count();
  }

  #sideways(direction) {
    if (this.view === "step") return this.stepper?.seek(this.stepper.at + direction);
    const open = this.listings.filter((each) => !each.isFolded);
    this.#turnTo(open[clamp(open.indexOf(this.#current) + direction, 0, open.length - 1)]);
    this.#focus();
  }

  #scrollSideways(direction) {
    const region = document.activeElement.closest(REGIONS);
    if (region) region.scrollLeft += direction * SIDEWAYS_STEP;
    else this.#current?.scrollSideways(direction);
  }

  #nextChange() {
    const listing = this.#passListing;
    if (!listing || listing.isFolded) return;
    this.#turnTo(listing);
    listing.chooseNext(listing.matches((row) => row.mark));
    this.#focus();
  }

  #goToPeak() {
    const [file] = this.kernel.files.toSorted((a, b) => b.peak - a.peak);
    if (this.view !== "registers") this.setView("registers");
    if (file) this.select(peakRow(this.kernel, file));
  }

  /** The rows of the current pane that have what Find holds. */
  get #matches() {
    const wanted = squeezed(byId("find").value).toLowerCase();
    const test = (row) => squeezed(row.text).toLowerCase().includes(wanted);
    return wanted ? this.active?.matches(test) : undefined;
  }

  #count() {
    const matches = this.#matches;
    byId("find").classList.toggle("missing", matches?.length === 0);
    const at = matches?.findIndex((each) => this.active.rows[each] === this.selection?.row);
    const count = at >= 0 ? `${at + 1} of ${matches.length}` : plural(matches?.length ?? 0, "line");
    byId("found").textContent = matches ? `${count} in ${this.active.title}` : "";
  }

  #find(event) {
    const listing = this.#current;
    if (event.key === "Escape") {
      event.target.value = "";
      this.#count();
      this.#focus();
    }
    if (event.key === "Enter") listing?.chooseNext(this.#matches ?? [], event.shiftKey ? -1 : 1);
  }

  #press(event) {
    // Some keyboards need AltGr for a bracket, which browsers report as Ctrl and Alt.
    const isShortcut =
      event.metaKey || (event.ctrlKey && !event.altKey) || (event.altKey && event.key.length > 1);
    if (isShortcut || byId("help").open || event.target === byId("find")) return;
    if (event.target.matches("select, input") && event.key.length > 1) return;
    if (event.target.matches(REGIONS) && SCROLLING_KEY.test(event.key)) return;
    // The schedule has no lines either. Once it has the focus, the key scrolls it.
    if (this.view === "schedule" && SCROLLING_KEY.test(event.key)) return this.#focus();
    const line = (at) => {
      this.#current?.choose(at);
      this.#focus();
    };
    const by = (distance) => line((this.#current?.cursor ?? 0) + distance);
    const sideways = (direction) =>
      event.shiftKey ? this.#scrollSideways(direction) : this.#sideways(direction);
    const actions = {
      ArrowDown: () => by(1),
      ArrowUp: () => by(-1),
      j: () => by(1),
      k: () => by(-1),
      PageDown: () => by(20),
      PageUp: () => by(-20),
      Home: () => line(0),
      End: () => line(Infinity),
      ArrowLeft: () => sideways(-1),
      ArrowRight: () => sideways(1),
      h: () => this.#scrollSideways(-1),
      l: () => this.#scrollSideways(1),
      "[": () => this.#turnStage(-1),
      "]": () => this.#turnStage(1),
      c: () => this.#nextChange(),
      m: () => this.#goToPeak(),
      p: () => this.#turnKernel(-1),
      n: () => this.#turnKernel(1),
      r: () => this.view === "step" && this.stepper?.runToLine(),
      ",": () => this.view === "step" && this.stepper?.follow(this.stepper.lane - 1),
      ".": () => this.view === "step" && this.stepper?.follow(this.stepper.lane + 1),
      t: switchTheme,
      "/": () => (byId("find").focus(), byId("find").select()),
      "?": () => byId("help").showModal(),
      Escape: () => this.select(null),
    };
    [...byId("views").children].forEach(
      (button, at) => (actions[at + 1] = () => this.setView(button.dataset.view)),
    );
    if (!Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  }
}

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
}

new Page();
