const CHARTS = { bars: BarChart, arena: ArenaChart };
const PANELS = { histogram, heatmap: heatMap };

// One view on the screen, with its zoom and its selected node.
class Report {
  constructor(view) {
    this.view = view;
    this.range = [0, view.nodes.length - 1];
    this.charts = view.charts.map((chart) => new CHARTS[chart.kind](this, chart));
    this.details = html("aside");
    this.unzoom = html("button", { hidden: "", onclick: () => this.zoom() }, "Show all nodes");
    this.table = view.nodes.length ? new NodeTable(this) : null;
    const hint = html("p", {}, "Click a node to see it, or drag to zoom. ", this.unzoom);
    const notes = view.notes.length && html("ul", {}, view.notes.map((note) => html("li", {}, note)));
    const charts = html("div", {}, this.charts.map((chart) => chart.element), this.charts.length && hint, notes);
    const listing = ([heading, ...lines]) =>
      html("section", {}, html("h2", {}, heading), lines.length && html("pre", {}, lines.join("\n")));
    this.element = html(
      "main",
      {},
      html("h1", {}, view.title),
      definitions(Object.entries(view.setup), "setup"),
      view.verdict.length && html("div", { class: `verdict ${view.tone}` }, view.verdict.map(statement)),
      definitions(Object.entries(view.figures), "figures"),
      view.listings.map(listing),
      this.table ? html("div", { class: "columns" }, charts, this.details) : notes,
      this.table?.element,
      html("div", { class: "tables" }, view.tables.map(plainTable)),
      definitions(Object.entries(view.facts), "facts"),
    );
    this.selected = view.selected;
  }

  draw() {
    if (!this.table) return;
    for (const chart of this.charts) chart.draw();
    this.select(this.selected);
    // The details keep the height that the first node needs. If it changed with each click, the
    // table would move under the pointer.
    this.details.style.setProperty("--needed", `${(this.needed ??= this.details.scrollHeight)}px`);
  }

  zoom(range) {
    this.range = range ?? [0, this.view.nodes.length - 1];
    this.unzoom.hidden = !range;
    this.draw();
  }

  select(index, { reveal = false } = {}) {
    this.selected = index;
    for (const chart of this.charts) chart.select(index);
    this.table.select(index, reveal);

    const { nodes, findings, panels, columns } = this.view;
    const node = nodes[index];
    // Pictures get the room if there are any. The table has every number.
    const listed = panels[index]?.length ? columns.slice(0, 1) : columns;
    const facts = [
      ["kernel", node.kernel || "none needed"],
      ["reads from", node.inputs],
      ["shape", node.shape],
      ...listed.map(({ label, texts }) => [label, texts[index]]),
    ];
    const panel = (each) =>
      html(
        "section",
        { class: each.kind },
        html("h3", {}, each.title),
        PANELS[each.kind](each),
        html("p", {}, each.caption),
      );
    const parts = [
      html("h2", {}, `Node ${index}: ${node.op}`),
      html("p", { class: "name", title: node.name }, node.name),
      definitions(facts.filter(([, text]) => text)),
      (findings[index] ?? []).map((text) => html("p", { class: "finding" }, text)),
      (panels[index] ?? []).map(panel),
      node.attributes && html("section", {}, html("h3", {}, "Attributes"), html("p", {}, node.attributes)),
    ];
    this.details.replaceChildren();
    fill(this.details, {}, parts);
  }
}

class NodeTable {
  constructor(report) {
    const { nodes, columns, flagged } = report.view;
    const text = (label, key) => ({ label, values: null, texts: nodes.map((node) => node[key]) });
    this.columns = [
      { label: "#", values: [...nodes.keys()], texts: [...nodes.keys()].map(String) },
      text("node", "name"),
      text("operator", "op"),
      text("kernel", "kernel"),
      text("shape", "shape"),
      ...columns,
    ];
    const marked = new Set(flagged);
    // Of the names of fused layers, which a converter joins with ";", only the first has room.
    const short = (name) => html("bdi", { dir: "ltr" }, name.replace(/;.+/, ";..."));
    this.rows = nodes.map((_, index) => {
      const cell = ({ values, texts }) =>
        values
          ? html("td", { class: "number" }, texts[index])
          : html("td", { title: texts[index] }, short(texts[index]));
      const select = () => report.select(index);
      const attributes = {
        class: marked.has(index) ? "bad" : "",
        tabindex: 0,
        onclick: select,
        onfocus: select,
      };
      return html("tr", attributes, this.columns.map(cell));
    });
    const words = this.columns.filter(({ values }) => !values);
    this.words = nodes.map((_, i) => words.map(({ texts }) => texts[i]).join(" ").toLowerCase());

    this.headings = this.columns.map(({ label, values }, index) => {
      const button = html("button", { onclick: () => this.sort(index) }, label);
      return html("th", { class: values ? "number" : "" }, button);
    });
    this.body = html("tbody", {}, this.rows);
    this.count = html("span", { class: "count" });
    const filter = html("input", {
      type: "search",
      placeholder: "Filter by name, operator, kernel or index",
      "aria-label": "Filter nodes",
      oninput: () => this.filter(filter.value),
    });
    const head = html("thead", {}, html("tr", {}, this.headings));
    this.scroller = html("div", { class: "scroller" }, html("table", {}, head, this.body));
    const header = html("header", {}, html("h2", {}, "Nodes"), filter, this.count);
    this.element = html("section", { id: "nodes" }, header, this.scroller);
  }

  // Numbers start with the largest, text with the first. Blanks stay at the end either way.
  sort(index) {
    const { values, texts } = this.columns[index];
    const before = this.headings[index].getAttribute("aria-sort");
    const descending = before ? before === "ascending" : Boolean(values) && index > 0;
    for (const heading of this.headings) heading.removeAttribute("aria-sort");
    this.headings[index].setAttribute("aria-sort", descending ? "descending" : "ascending");

    const collator = new Intl.Collator("en", { numeric: true });
    const sign = descending ? -1 : 1;
    const compare = values
      ? (a, b) => (values[a] === null) - (values[b] === null) || sign * (values[a] - values[b])
      : (a, b) => sign * collator.compare(texts[a], texts[b]);
    this.body.replaceChildren();
    fill(this.body, {}, [...this.rows.keys()].sort(compare).map((row) => this.rows[row]));
  }

  filter(query) {
    const terms = query.toLowerCase().split(/\s+/).filter(Boolean);
    this.rows.forEach((row, index) => {
      row.hidden = !terms.every((term) => term === `${index}` || this.words[index].includes(term));
    });
    const shown = this.rows.filter((row) => !row.hidden).length;
    this.count.textContent = terms.length ? `${shown} of ${this.rows.length}` : "";
  }

  select(index, reveal) {
    this.selected?.classList.remove("selected");
    this.selected = this.rows[index];
    this.selected.classList.add("selected");
    if (reveal) this.scroller.scrollTop = this.selected.offsetTop - this.scroller.clientHeight / 2;
  }
}

function statement([label, text]) {
  return html("p", {}, label && html("b", {}, `${label}: `), html("span", {}, text));
}

function plainTable({ title, header, rows, labels }) {
  const line = (tag, texts) =>
    html("tr", {}, texts.map((text, i) => html(tag, { class: i < labels ? "" : "number" }, text)));
  const body = html("tbody", {}, rows.map((row) => line("td", row)));
  const table = html("table", {}, html("thead", {}, line("th", header)), body);
  return html("section", { class: "plain" }, html("h2", {}, title), html("div", { class: "scroller" }, table));
}

function start() {
  const { command, views } = JSON.parse(document.getElementById("data").textContent);
  const reports = [];
  let shown = null;

  const show = (index) => {
    shown?.element.remove();
    shown = reports[index] ??= new Report(views[index]);
    document.body.append(shown.element);
    shown.draw();
    tabs.forEach((tab, each) => tab.setAttribute("aria-pressed", each === index));
  };
  const tabs = views.map(({ title, tone }, index) =>
    html("button", { class: tone === "bad" ? "bad" : "", onclick: () => show(index) }, title),
  );
  const brand = html("b", {}, `nodestep ${command}`);
  document.body.append(html("nav", {}, brand, views.length > 1 && tabs), tooltip);
  addEventListener("resize", () => shown.draw());
  show(0);
}

start();
