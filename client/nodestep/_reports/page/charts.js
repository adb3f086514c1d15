const MARGIN = { left: 76, right: 10, top: 20, bottom: 20 };
const OPERATOR_COLOURS = 5;
const BLOCK_STYLES = { activation: "c0", input: "c2", output: "c1", scratch: "c3", state: "c4" };

// A chart whose x axis is the nodes. All of a view's charts share their range and their selection.
class NodeChart {
  constructor(report, chart) {
    Object.assign(this, { report, chart });
    this.height = report.view.charts.length < 3 && innerWidth > 820 ? 220 : 150;
    this.canvas = svg("svg", {
      height: this.height,
      role: "img",
      "aria-label": chart.title,
      onpointerdown: (event) => this.press(event),
      onpointermove: (event) => this.move(event),
      onpointerup: (event) => this.release(event),
      onpointerleave: hideTooltip,
    });
    this.element = html(
      "section",
      { class: chart.kind },
      html("header", {}, html("h2", {}, chart.title), legend(this.legend())),
      this.canvas,
      html("p", {}, chart.caption),
    );
  }

  x(node) {
    return MARGIN.left + (node - this.report.range[0]) * this.slot;
  }

  y(value) {
    const [low, high] = [this.chart.ticks[0][0], this.chart.ticks.at(-1)[0]];
    const share = (value - low) / (high - low);
    return this.height - MARGIN.bottom - share * (this.height - MARGIN.top - MARGIN.bottom);
  }

  shows(node) {
    return node >= this.report.range[0] && node <= this.report.range[1];
  }

  draw() {
    const [first, last] = this.report.range;
    const { flagged, flag_label } = this.report.view;
    this.right = this.canvas.clientWidth - MARGIN.right;
    this.slot = (this.right - MARGIN.left) / (last - first + 1);
    this.selection = svg("rect", { class: "selection" });
    const flags = flagged.filter((node) => this.shows(node));
    const parts = [
      this.selection,
      flags.map((node) => this.cover(svg("rect", { class: "flagged" }), node, node)),
      this.axes(),
      this.marks(),
      this === this.report.charts[0] && flags.length && this.callout(flagged[0], flag_label, "bad"),
    ];
    this.canvas.replaceChildren(svg("g", {}, ...parts));
    this.select(this.report.selected);
  }

  select(node) {
    this.cover(this.selection, node, node);
    this.selection.setAttribute("visibility", this.shows(node) ? "visible" : "hidden");
  }

  cover(rect, first, last) {
    const width = Math.max(2, (last - first + 1) * this.slot);
    const height = this.height - MARGIN.top - MARGIN.bottom;
    return fill(rect, { x: this.x(first), y: MARGIN.top, width, height }, []);
  }

  axes() {
    const parts = this.chart.ticks.map(([value, label]) => {
      const y = this.y(value);
      return [
        svg("line", { class: "grid", x1: MARGIN.left, x2: this.right, y1: y, y2: y }),
        svg("text", { x: MARGIN.left - 6, y: y + 4, "text-anchor": "end" }, label),
      ];
    });
    const least = 34 / this.slot;
    const power = 10 ** Math.max(0, Math.floor(Math.log10(least)));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
    const [first, last] = this.report.range;
    for (let node = Math.ceil(first / step) * step; node <= last; node += step) {
      const place = { x: this.x(node + 0.5), y: this.height - 5, "text-anchor": "middle" };
      parts.push(svg("text", place, String(node)));
    }
    return parts;
  }

  // An arrow above a node, with its label on the side that has room.
  callout(node, label, style) {
    if (!this.shows(node)) return null;
    const x = this.x(node + 0.5);
    const leftward = x > Math.max(this.right - 190, (MARGIN.left + this.right) / 2);
    const place = { x: x + (leftward ? -9 : 9), y: 15, "text-anchor": leftward ? "end" : "start" };
    return svg(
      "g",
      { class: `callout ${style}`, "data-node": node },
      svg("path", { d: `M${x - 5} 8h10l-5 9z` }),
      svg("text", place, `${label}: node ${node}`),
    );
  }

  nodeAt(event) {
    const [first, last] = this.report.range;
    const x = event.clientX - this.canvas.getBoundingClientRect().left;
    return Math.min(last, Math.max(first, first + Math.floor((x - MARGIN.left) / this.slot)));
  }

  press(event) {
    this.pressed = { node: this.nodeAt(event), x: event.clientX };
    this.canvas.setPointerCapture(event.pointerId);
  }

  dragged(event) {
    if (!this.pressed || Math.abs(event.clientX - this.pressed.x) < 6) return null;
    const ends = [this.pressed.node, this.nodeAt(event)].sort((a, b) => a - b);
    return ends[0] < ends[1] ? ends : null;
  }

  move(event) {
    const range = this.dragged(event);
    if (range) this.cover(this.selection, ...range).setAttribute("visibility", "visible");
    const node = this.nodeAt(event);
    const { op, name } = this.report.view.nodes[node];
    showTooltip(event, [`node ${node}, ${op}`, name, ...this.describe(node, event)]);
  }

  release(event) {
    const range = this.dragged(event);
    if (range) this.report.zoom(range);
    else if (this.pressed) this.report.select(this.nodeAt(event), { reveal: true });
    this.pressed = null;
  }
}

class BarChart extends NodeChart {
  legend() {
    const isPartial = this.chart.series.some(({ values }) => values.includes(null));
    return [...this.colours(), ...(isPartial ? [["no figure", "missing"]] : [])];
  }

  colours() {
    const { series } = this.chart;
    if (series.length > 1) return series.map(({ label }, index) => [label, `c${index}`]);
    const totals = new Map();
    this.report.view.nodes.forEach(({ op }, node) => {
      totals.set(op, (totals.get(op) ?? 0) + series[0].values[node]);
    });
    const ranked = [...totals].filter(([, total]) => total).sort((a, b) => b[1] - a[1]);
    this.styles = new Map(ranked.slice(0, OPERATOR_COLOURS).map(([op], i) => [op, `c${i}`]));
    return [...this.styles, ...(ranked.length > OPERATOR_COLOURS ? [["other", "other"]] : [])];
  }

  // One path per colour, however many nodes there are.
  marks() {
    const { series, ticks } = this.chart;
    const [first, last] = this.report.range;
    const group = Math.min(0.8 * this.slot, 56);
    const share = group / series.length;
    const floor = this.y(ticks[0][0]);
    const paths = new Map();
    let crosses = "";
    series.forEach(({ values }, index) => {
      for (let node = first; node <= last; node++) {
        const x = this.x(node + 0.5) - group / 2 + index * share;
        if (values[node] === null) crosses += `M${x + share / 2 - 3} ${floor - 8}l6 6m0 -6l-6 6`;
        if (values[node] === null || values[node] <= ticks[0][0]) continue;
        const { op } = this.report.view.nodes[node];
        const style = this.styles ? (this.styles.get(op) ?? "other") : `c${index}`;
        const top = Math.min(this.y(values[node]), floor - 1);
        const bar = `M${x} ${floor}V${top}h${Math.max(1, share)}V${floor}z`;
        paths.set(style, (paths.get(style) ?? "") + bar);
      }
    });
    // Where bars are too thin to stand side by side, the first series lies on top.
    const bars = [...paths].reverse().map(([style, d]) => svg("path", { class: `bar ${style}`, d }));
    const middle = { x: (MARGIN.left + this.right) / 2, y: this.height / 2, "text-anchor": "middle" };
    return [
      bars,
      crosses && svg("path", { class: "missing", d: crosses }),
      !paths.size && !crosses && svg("text", { class: "empty", ...middle }, "None at these nodes"),
    ];
  }

  describe(node) {
    return this.chart.series.map(({ label, texts }) => `${label}: ${texts[node]}`);
  }
}

class ArenaChart extends NodeChart {
  legend() {
    const kinds = new Set(this.chart.blocks.map((block) => block[4]));
    return Object.entries(BLOCK_STYLES).filter(([kind]) => kinds.has(kind));
  }

  marks() {
    const [low, high] = this.report.range;
    const rects = this.chart.blocks.map(([first, last, offset, bytes, kind]) => {
      if (last < low || first > high) return null;
      const x = this.x(Math.max(first, low));
      const width = Math.max(1, this.x(Math.min(last, high) + 1) - x);
      const height = Math.max(1.5, this.y(offset) - this.y(offset + bytes));
      const style = `block ${BLOCK_STYLES[kind]} ${width > 5 && height > 3 ? "edged" : ""}`;
      return svg("rect", { class: style, x, y: this.y(offset) - height, width, height });
    });
    const { peak, peak_label } = this.chart;
    const outline = this.shows(peak) && this.cover(svg("rect", { class: "peak" }), peak, peak);
    return [rects, outline, this.callout(peak, peak_label, "peak-label")];
  }

  describe(node, event) {
    const y = event.clientY - this.canvas.getBoundingClientRect().top;
    const holds = ([first, last, offset, bytes]) =>
      first <= node && node <= last && y >= this.y(offset + bytes) - 1.5 && y <= this.y(offset) + 1;
    const spell = ([first, last, offset, bytes, , label]) =>
      `${bytes.toLocaleString("en")} B at ${offset.toLocaleString("en")}, ` +
      `nodes ${first} to ${last}: ${label}`;
    return this.chart.blocks.filter(holds).slice(0, 4).map(spell);
  }
}

function histogram({ counts, ends }) {
  const series = Object.entries(counts);
  if (!series.length) return html("p", {}, "No finite values.");
  const most = Math.max(1, ...series.flatMap(([, values]) => values));
  const steps = series.map(([, values], index) => {
    const tops = values.map((count) => `V${1 - Math.log1p(count) / Math.log1p(most)}h1`);
    return svg("path", { class: index ? "outline" : "c0", d: `M0 1${tops.join("")}V1` });
  });
  const box = { viewBox: `0 -0.02 ${series[0][1].length} 1.02`, preserveAspectRatio: "none" };
  const scale = `log count, up to ${most.toLocaleString("en")}`;
  return [
    series.length > 1 && legend(series.map(([label], i) => [label, i ? "outline" : "c0"])),
    svg("svg", { ...box, height: 64 }, steps),
    html("div", { class: "ends" }, [ends[0], scale, ends[1]].map((end) => html("span", {}, end))),
  ];
}

function heatMap({ rows }) {
  const most = Math.max(...rows.flat());
  const [across, down] = [rows[0].length, rows.length];
  const cells = rows.map((row, y) =>
    row.map((count, x) => {
      const place = { x, y, width: 1, height: 1, "fill-opacity": 0.25 + (0.75 * count) / most };
      return count && svg("rect", place, svg("title", {}, count.toLocaleString("en")));
    }),
  );
  const side = Math.min(200 / across, 96 / down);
  const size = { width: Math.max(side * across, 60), height: down > 1 ? Math.max(side * down, 24) : 14 };
  const box = { viewBox: `0 0 ${across} ${down}`, preserveAspectRatio: "none" };
  const scale = legend([[`up to ${most.toLocaleString("en")} in a cell`, "mismatch"]]);
  return html("div", { class: "beside" }, svg("svg", { ...box, ...size }, cells), scale);
}

