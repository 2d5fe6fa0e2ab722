// The sectors or banks that a warp's lanes touch in one access. `accesses.py` counts the cost.

const BANKS = 32;
const WORD_BYTES = 4;

/** As in "0–3, 8". */
function spellLanes(lanes) {
  const runs = [];
  for (const lane of [...lanes].sort((a, b) => a - b)) {
    if (runs.at(-1)?.at(-1) === lane - 1) runs.at(-1)[1] = lane;
    else runs.push([lane]);
  }
  return runs.map((run) => run.join("–")).join(", ");
}

/** For each piece of memory that is touched, by its number: the lanes and bytes that touch it. */
function piecesOf(offsets, size, pieceBytes) {
  const pieces = new Map();
  offsets.forEach((start, lane) => {
    for (let byte = 0; start !== null && byte < size; byte++) {
      const place = Number(start) + byte;
      const number = Math.floor(place / pieceBytes);
      if (!pieces.has(number)) pieces.set(number, { lanes: new Set(), bytes: new Set() });
      pieces.get(number).lanes.add(lane);
      pieces.get(number).bytes.add(place);
    }
  });
  return [...pieces].sort(([a], [b]) => a - b);
}

/** A box for each sector, which is filled as far as the lanes use it. */
function sectorsFigure({ offsets, size, cost, leastCost }, sectorBytes, followed) {
  const boxes = piecesOf(offsets, size, sectorBytes).map(([number, { lanes, bytes }]) => {
    const attributes = {
      title: `From byte ${number * sectorBytes}: lanes ${spellLanes(lanes)} use ${bytes.size} bytes`,
      style: `--used:${(100 * bytes.size) / sectorBytes}%`,
    };
    const kind = `span.sector${lanes.has(followed) ? ".followed" : ""}`;
    return element(kind, attributes, spellLanes(lanes));
  });
  const verdict =
    cost > leastCost ? `where ${leastCost} would do` : "the fewest that can hold them";
  return [
    `${plural(cost, "sector")} of ${sectorBytes} bytes, ${verdict}. A box names its lanes.`,
    element("div.sectors", boxes),
  ];
}

/** A box for each bank, with the number of different words that the lanes want of it. */
function banksFigure({ offsets, size, cost, leastCost }, followed) {
  const words = piecesOf(offsets, size, WORD_BYTES);
  const boxes = Array.from({ length: BANKS }, (_, bank) => {
    const own = words.filter(([number]) => number % BANKS === bank);
    const lanes = new Set(own.flatMap(([, piece]) => [...piece.lanes]));
    const kinds = [
      own.length && ".wanted",
      cost > leastCost && own.length > 1 && ".crowded",
      lanes.has(followed) && ".followed",
    ];
    const title = `Bank ${bank}: ${lanes.size ? `lanes ${spellLanes(lanes)}` : "no lane"}`;
    return element(`span.bank${kinds.filter(Boolean).join("")}`, { title }, own.length || "");
  });
  const verdict = cost > leastCost ? `a bank conflict, where ${leastCost} would do` : "no conflict";
  return [
    `${plural(cost, "cycle")}, with ${verdict}. A box is a bank, with its words.`,
    element("div.banks", boxes),
  ];
}

/** `access.buffer` is a buffer's name, or undefined in shared memory. */
function accessFigure(access, sectorBytes, followed) {
  const { step, isStore, buffer, size } = access;
  const [cost, boxes] = buffer
    ? sectorsFigure(access, sectorBytes, followed)
    : banksFigure(access, followed);
  const what = `${isStore ? "stores" : "loads"} ${plural(size, "byte")} a lane`;
  const where = `${isStore ? "to" : "from"} ${buffer ?? "shared memory"}`;
  return element("div", element("p", element("b", `Step ${step} ${what} ${where}: `), cost), boxes);
}
