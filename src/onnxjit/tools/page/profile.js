"use strict";
const byId = (id) => document.getElementById(id);
const profile = JSON.parse(byId("data").textContent);
const { launches, limits } = profile;
const COLOURS = ["#3b76d9", "#e8822a", "#2a9d78", "#c9509a", "#8464d6", "#c4a118", "#35a7c9", "#d6524a", "#7c9a35", "#8a93a3"];

const sum = (items, key) => items.reduce((total, item) => total + item[key], 0);
const total = sum(launches, "ms");
const kinds = [...new Set(launches.map((launch) => launch.kind))]
  .map((name) => ({ name, ms: sum(launches.filter((launch) => launch.kind === name), "ms") }))
  .sort((a, b) => b.ms - a.ms);
const laneOf = (kind) => kinds.findIndex(({ name }) => name === kind);
const colourOf = (kind) => COLOURS[Math.min(laneOf(kind), COLOURS.length - 1)];
let elapsed = 0;
for (const launch of launches) {
  launch.start = elapsed;
  elapsed += launch.ms;
  launch.name = launch.nodes[0]?.[1] ?? "(a copy)";
  launch.operators = [...new Set(launch.nodes.map(([operator]) => operator).filter(Boolean))].join(" + ");
}
const view = { from: 0, to: total, kind: null, sort: "ms", descending: true };

const short = (x, digits = 3) => Number(x.toPrecision(digits)).toLocaleString("en", { maximumSignificantDigits: digits });
const percent = (x) => `${(100 * x).toFixed(x < 0.0995 ? 1 : 0)}%`;
const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
function scaled(x, units, digits) {
  const step = Math.max(Math.min(Math.floor(Math.log10(x * 1.0005 || 1) / 3), units.length - 1), 0);
  return `${short(x / 1000 ** step, digits)} ${units[step]}`;
}
const time = (ms, digits) => scaled(ms * 1e6, ["ns", "µs", "ms", "s"], digits);
const bytes = (n) => scaled(n, ["B", "kB", "MB", "GB", "TB"]);
const operations = (n) => scaled(n, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"]);
const matches = (launch) =>
  (!view.kind || launch.kind === view.kind) &&
  `${launch.kind} ${launch.nodes.flat().join(" ")}`.toLowerCase().includes(byId("filter").value.toLowerCase());

// Strings become text nodes, so no name is ever parsed as markup.
function add(parent, tag, attributes = {}, ...children) {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return parent.appendChild(element);
}

function canvas(id, height) {
  const svg = byId(id);
  svg.replaceChildren();
  svg.setAttribute("height", height);
  return [svg, svg.getBoundingClientRect().width];
}

function showTip(launch, event) {
  const tip = byId("tip");
  tip.replaceChildren();
  add(tip, "strong", {}, launch.name);
  add(tip, "small", {}, `${launch.kind} · ${launch.operators} · ${launch.shape}`);
  add(tip, "div", {}, `${time(launch.ms)} in ${counted(launch.calls, "call")}, ${percent(launch.ms / total)} of the kernels' time`);
  if (launch.operations) add(tip, "div", {}, `${operations(launch.operations)} at ${short(launch.gflops)} GFLOP/s`);
  add(tip, "div", {}, `${bytes(launch.bytes)} at ${short(launch.gbps)} GB/s`);
  add(tip, "div", {}, `${percent(launch.of_limit)} of the ${launch.bound} limit`);
  tip.hidden = false;
  tip.style.left = "0";
  tip.style.left = `${Math.max(Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20), 0)}px`;
  tip.style.top = `${event.clientY + (event.clientY > innerHeight / 2 ? -14 - tip.offsetHeight : 14)}px`;
}

function addMark(svg, tag, launch, attributes) {
  const mark = add(svg, tag, { ...attributes, fill: colourOf(launch.kind), class: matches(launch) ? "mark" : "mark faded" });
  mark.onpointermove = (event) => showTip(launch, event);
  mark.onpointerleave = () => (byId("tip").hidden = true);
  mark.onclick = () => {
    document.querySelector(".chosen")?.classList.remove("chosen");
    byId(`launch${launch.number}`)?.classList.add("chosen");
    byId(`launch${launch.number}`)?.scrollIntoView({ block: "center" });
  };
}

function drawSummary() {
  document.title = `${profile.model} · onnxjit profile`;
  byId("model").textContent = profile.model;
  byId("setting").textContent = `${profile.processor}, ${counted(profile.threads, "thread")}. Medians of ${counted(profile.runs, "run")}.`;
  const inputs = Object.entries(profile.inputs).map((entry) => entry.join(": "));
  byId("inputs").textContent = [...inputs.slice(0, 4), ...(inputs.length > 4 ? [`${inputs.length - 4} more`] : [])].join("  ·  ");
  const rate = (key) => sum(launches, key) / (total * 1e6 || 1);
  for (const [title, figure, note] of [
    ["A run", time(profile.run_ms), `${time(total)} of it in kernels`],
    ["Kernels", launches.length.toLocaleString("en"), `for ${counted(new Set(launches.flatMap((launch) => launch.nodes.map(String))).size, "node")} of the model`],
    ["Arithmetic", `${short(rate("operations"))} GFLOP/s`, `${operations(sum(launches, "operations"))}, at ${percent(rate("operations") / limits.gflops)} of ${short(limits.gflops)} GFLOP/s`],
    ["Data", `${short(rate("bytes"))} GB/s`, `${bytes(sum(launches, "bytes"))}, at ${percent(rate("bytes") / limits.memory_gbps)} of memory's ${short(limits.memory_gbps)} GB/s`],
  ]) {
    const card = add(byId("figures"), "div");
    add(card, "dt", {}, title);
    add(add(card, "dd", {}, figure), "small", {}, note);
  }
}

function drawTimeline() {
  const [pitch, left] = [26, 215];
  const bottom = kinds.length * pitch;
  const [svg, width] = canvas("timeline", bottom + 22);
  const span = view.to - view.from;
  const x = (ms) => left + ((width - left - 2) * (Math.min(Math.max(ms, view.from), view.to) - view.from)) / span;
  const rough = (span * 90) / Math.max(width - left, 90);
  const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(rough))).find((n) => n >= rough);
  for (let n = Math.ceil(view.from / step); n * step <= view.to; n++) {
    const at = x(n * step);
    add(svg, "line", { class: "grid", x1: at, x2: at, y2: bottom });
    add(svg, "text", { x: at, y: bottom + 16, "text-anchor": at > width - 30 ? "end" : "middle" }, n ? time(n * step, 6) : "0");
  }
  kinds.forEach(({ name, ms }, lane) => {
    const y = lane * pitch;
    add(svg, "line", { class: "grid", x2: width, y1: y + pitch, y2: y + pitch });
    add(svg, "rect", { y: y + 8, width: 10, height: 10, rx: 2, fill: colourOf(name) });
    add(svg, "text", { class: "kind", x: 16, y: y + 17, "font-weight": view.kind === name ? 700 : 400 }, name).onclick = () => {
      view.kind = view.kind === name ? null : name;
      draw();
    };
    add(svg, "text", { x: left - 12, y: y + 17, "text-anchor": "end" }, percent(ms / total));
  });
  for (const launch of launches.filter(({ start, ms }) => start < view.to && start + ms > view.from)) {
    const [from, to] = [x(launch.start), x(launch.start + launch.ms)];
    const width = to - from > 3 ? to - from - 1 : Math.max(to - from, 0.7);
    addMark(svg, "rect", launch, { x: from, y: laneOf(launch.kind) * pitch + 4, width, height: pitch - 8, rx: 1 });
  }
  byId("whole").hidden = span === total;
  const moment = (event) => view.from + (span * (event.clientX - svg.getBoundingClientRect().left - left)) / (width - left - 2);
  svg.onpointerdown = (down) => {
    const brush = add(svg, "rect", { class: "brush", height: bottom, "pointer-events": "none" });
    const range = (event) => [Math.max(Math.min(moment(down), moment(event)), view.from), Math.min(Math.max(moment(down), moment(event)), view.to)];
    window.onpointermove = (event) => {
      const [from, to] = range(event).map(x);
      brush.setAttribute("x", from);
      brush.setAttribute("width", Math.max(to - from, 0));
    };
    window.onpointerup = (event) => {
      window.onpointermove = window.onpointerup = null;
      brush.remove();
      const [from, to] = range(event);
      if (x(to) - x(from) < 5) return;
      Object.assign(view, { from, to });
      drawTimeline();
    };
  };
}

// The same kernel in every layer makes one point, and not a heap that hides itself.
function merged(members) {
  const groups = new Map();
  for (const launch of members) {
    const key = [launch.kind, launch.operators, launch.shape, launch.operations, launch.bytes, matches(launch)].join();
    groups.set(key, [...(groups.get(key) ?? []), launch]);
  }
  return [...groups.values()].map((group) => {
    const [first] = group;
    const point = { ...first, name: first.name + (group.length > 1 ? ` and ${group.length - 1} like it` : "") };
    for (const key of ["ms", "calls", "operations", "bytes"]) point[key] = sum(group, key);
    for (const key of ["gflops", "gbps", "of_limit"]) point[key] *= (first.ms * group.length) / point.ms;
    return point;
  });
}

function drawRoofline() {
  const [height, left, top] = [420, 62, 14];
  const [svg, width] = canvas("roofline", height);
  const [right, bottom] = [width - 20, height - 42];
  const drawn = launches.filter((launch) => launch.operations && launch.bytes);
  const points = merged(drawn).sort((a, b) => b.ms - a.ms);
  const intensity = (launch) => launch.operations / launch.bytes;
  const ridge = limits.gflops / limits.memory_gbps;
  const decades = (values) => [Math.log10(Math.min(...values) / 2), Math.log10(Math.max(...values) * 1.8)];
  const [x0, x1] = decades([ridge / 20, ridge * 4, ...points.map(intensity)]);
  const [y0, y1] = decades([limits.gflops, limits.memory_gbps * 10 ** x0, ...points.map((launch) => launch.gflops)]);
  const x = (value) => left + ((right - left) * (Math.log10(value) - x0)) / (x1 - x0);
  const y = (value) => bottom - ((bottom - top) * (Math.log10(value) - y0)) / (y1 - y0);
  for (let power = Math.ceil(x0); power <= x1; power++) {
    add(svg, "line", { class: "grid", x1: x(10 ** power), x2: x(10 ** power), y1: top, y2: bottom });
    add(svg, "text", { x: x(10 ** power), y: bottom + 16, "text-anchor": "middle" }, short(10 ** power));
  }
  for (let power = Math.ceil(y0); power <= y1; power++) {
    add(svg, "line", { class: "grid", x1: left, x2: right, y1: y(10 ** power), y2: y(10 ** power) });
    add(svg, "text", { x: left - 6, y: y(10 ** power) + 4, "text-anchor": "end" }, short(10 ** power));
  }
  add(svg, "text", { x: (left + right) / 2, y: height - 4, "text-anchor": "middle" }, "Operations for each byte");
  add(svg, "text", { transform: `translate(12 ${(top + bottom) / 2}) rotate(-90)`, "text-anchor": "middle" }, "GFLOP/s");
  const roof = y(limits.gflops);
  for (const [name, gbps] of [["cache", limits.cache_gbps], ["memory", limits.memory_gbps]]) {
    const [start, corner] = [Math.max(y(gbps * 10 ** x0), roof), Math.max(x(limits.gflops / gbps), left)];
    add(svg, "path", { class: `roof ${name}`, d: `M${left} ${start}L${corner} ${roof}H${right}` });
    const angle = (Math.atan2(roof - start, corner - left) * 180) / Math.PI;
    add(svg, "text", { class: "label", transform: `translate(${left} ${start}) rotate(${angle})`, x: 14, y: -6 }, `${name} ${short(gbps)} GB/s`);
  }
  add(svg, "text", { class: "label", x: x(ridge), y: roof - 8, "text-anchor": "end" }, `float32 ${short(limits.gflops)} GFLOP/s`);
  for (const launch of points) {
    addMark(svg, "circle", launch, { cx: x(intensity(launch)), cy: y(launch.gflops), r: Math.max(18 * Math.sqrt(launch.ms / points[0].ms), 3.5) });
  }
  const plotted = kinds.filter(({ name }) => points.some((launch) => launch.kind === name));
  plotted.forEach(({ name }, line) => {
    const at = bottom - 12 - 18 * (plotted.length - 1 - line);
    add(svg, "circle", { cx: right - 8, cy: at - 4, r: 5, fill: colourOf(name) });
    add(svg, "text", { x: right - 18, y: at, "text-anchor": "end" }, name);
  });
  const others = launches.length - drawn.length;
  byId("unplotted").textContent = others ? `Not shown: ${counted(others, "kernel")} with no arithmetic, ${percent(1 - sum(points, "ms") / total)} of the time.` : "";
}

function drawTable() {
  const columns = [["#", "number"], ["Node", "name", "node"], ["Kind", "kind", "words"], ["Result", "shape", "words"], ["Time", "ms"], ["Share"], ["GFLOP/s", "gflops"], ["GB/s", "gbps"], ["Of limit", "of_limit"]];
  byId("headings").replaceChildren();
  for (const [title, key, style] of columns) {
    const heading = add(byId("headings"), "th", { class: style ?? "" });
    if (key === view.sort) heading.setAttribute("aria-sort", view.descending ? "descending" : "ascending");
    add(heading, "button", {}, title).onclick = () => {
      const sort = key ?? "ms";
      Object.assign(view, { sort, descending: sort === view.sort ? !view.descending : !style && sort !== "number" });
      drawTable();
    };
  }
  const order = (a, b) => (view.descending ? -1 : 1) * ((a[view.sort] > b[view.sort]) - (a[view.sort] < b[view.sort]));
  const shown = launches.filter(matches).sort(order);
  const longest = Math.max(...launches.map((launch) => launch.ms));
  byId("shown").textContent = `${shown.length} of ${counted(launches.length, "kernel")}, ${time(sum(shown, "ms"))}.`;
  byId("rows").replaceChildren();
  for (const launch of shown) {
    const row = add(byId("rows"), "tr", { id: `launch${launch.number}` });
    const colour = `background: ${colourOf(launch.kind)}`;
    add(row, "td", {}, launch.number);
    add(add(row, "td", { class: "node", title: launch.nodes.map((node) => node.join(" ")).join("\n") }, launch.name), "small", {}, launch.operators);
    const kind = add(row, "td", { class: "words" }, launch.kind);
    kind.prepend(add(kind, "span", { class: "swatch", style: colour }));
    add(row, "td", { class: "words" }, launch.shape);
    add(add(row, "td", {}, time(launch.ms)), "small", {}, launch.calls > 1 ? counted(launch.calls, "call") : "");
    add(add(row, "td", {}, percent(launch.ms / total)), "div", { class: "bar", style: `${colour}; width: ${(60 * launch.ms) / longest}px` });
    add(row, "td", {}, launch.operations ? short(launch.gflops) : "–");
    add(row, "td", {}, short(launch.gbps));
    add(add(row, "td", {}, percent(launch.of_limit)), "small", {}, launch.bound);
  }
}

function draw() {
  if (launches.length) drawTimeline();
  drawRoofline();
  drawTable();
}

drawSummary();
draw();
window.onresize = byId("filter").oninput = draw;
byId("whole").onclick = () => {
  Object.assign(view, { from: 0, to: total });
  drawTimeline();
};
