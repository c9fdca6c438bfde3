// Line charts. A point is an object with a time t in milliseconds; a line names
// one of its fields, and breaks where that is missing.

const charts = {
  load: {
    title: "Load", format: perSecond, least: 10,
    lines: [["offered", "ink"], ["admitted", "good"], ["refused", "bad"], ["wouldRefuse", "violet", "would refuse"], ["threshold", "blue target"]],
  },
  latency: { title: "Latency", format: seconds, least: 0.002, lines: [["p50", "blue"], ["p99", "violet"], ["objective", "bad target"]] },
  slots: { title: "Concurrency", format: number, least: 4, lines: [["inFlight", "blue", "in flight"], ["queued", "warn"], ["limit", "bad target"]] },
  usage: { title: "Use", format: percent, least: 1, lines: [["cpu", "blue", "CPU"], ["memory", "violet"], ["ceiling", "bad target", "CPU ceiling"]] },
  backlog: { title: "CPU backlog", format: seconds, least: 0.02, lines: [["backlog", "blue", "wait"], ["tolerance", "bad target"]] },
};

// A longer silence between two points is drawn as a gap.
const longestStep = 15000;

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 3, 4, 6, 8, 10].find((step) => step * unit >= value * 0.999);
}

// ceilingOf fits the readings, and the targets too unless that would flatten them.
function ceilingOf(chart, points) {
  const most = (targets) => Math.max(0, ...chart.lines
    .filter(([, style]) => style.includes("target") === targets)
    .flatMap(([field]) => points.map((p) => p[field] ?? 0)));
  const readings = Math.max(chart.least, most(false));
  return roundUp(Math.max(readings, Math.min(most(true), 10 * readings)));
}

// drawChart plots points from start to end. The legend reads the last point or,
// if pointer is a share of the plot's width, the one nearest to it.
function drawChart(id, points, { start, end, pointer }) {
  const chart = charts[id];
  const left = 58, right = $(id).clientWidth - 4, top = 10, bottom = 112;
  const ceiling = ceilingOf(chart, points);
  const x = (t) => left + ((right - left) * (t - start)) / (end - start);
  const y = (value) => bottom - ((bottom - top) * value) / ceiling;
  const parts = [0, ceiling / 2, ceiling].flatMap((value) => [
    svg("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
    svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, chart.format(value)),
  ]);
  for (const [t, anchor] of [[start, "start"], [(start + end) / 2, "middle"], [end, "end"]]) {
    parts.push(svg("text", { x: x(t), y: bottom + 15, "text-anchor": anchor }, timeOfDay(t)));
  }

  let read = points.at(-1) ?? {};
  if (pointer !== undefined && points.length) {
    const t = start + pointer * (end - start);
    read = points.reduce((a, b) => (Math.abs(a.t - t) < Math.abs(b.t - t) ? a : b));
    parts.push(svg("line", { class: "cursor", x1: x(read.t), x2: x(read.t), y1: top, y2: bottom }));
  }

  const legend = [];
  for (const [field, style, label = field] of chart.lines) {
    if (!points.some((p) => Number.isFinite(p[field]))) continue;
    const steps = points.map((p, i) => {
      if (!Number.isFinite(p[field])) return "";
      const joined = Number.isFinite(points[i - 1]?.[field]) && p.t - points[i - 1].t < longestStep;
      return `${joined ? "L" : "M"}${x(p.t).toFixed(1)} ${y(p[field]).toFixed(1)}h0`;
    });
    parts.push(svg("path", { class: style, d: steps.join("") }));
    legend.push(el("span", style, `${label} ${shown(read[field], chart.format)}`));
  }
  const plot = svg("svg", { role: "img", "aria-label": chart.title, "data-left": left }, ...parts);
  fill($(id), el("figcaption", "", el("b", "", chart.title), ...legend), plot);
}
