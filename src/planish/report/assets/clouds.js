const unit = data.unit || "file units";
const RAMP = [[68, 60, 150], [44, 130, 190], [50, 185, 140], [190, 220, 60], [255, 170, 30]];

const views = data.views.map((view) => {
  const before = columns(floats(view.xyz));
  const move = columns(floats(view.move));
  return {
    before,
    after: before.map((values, axis) => values.map((value, i) => value + move[axis][i])),
    moved: move[0].map((x, i) => Math.hypot(x, move[1][i], move[2][i])),
    noise: floats(view.noise),
    own: bytes(view.colour),
    shade: { before: bytes(view.shade[0]), after: bytes(view.shade[1]) },
  };
});

function ramp(share) {
  const at = Math.min(share, 0.999) * (RAMP.length - 1);
  const low = Math.floor(at);
  return RAMP[low].map((value, c) => value + (RAMP[low + 1][c] - value) * (at - low));
}

function colours(view, when, mode) {
  const scaled = mode === "moved" || mode === "noise";
  const top = scaled ? quantile(views[0][mode], 0.95) || 1 : 0;
  byId("legend").hidden = !scaled;
  byId("top").textContent = `${Number(top.toPrecision(2))} ${unit}`;
  return Array.from(view.shade[when], (shade, i) => {
    const own = mode === "own" ? view.own.subarray(3 * i, 3 * i + 3) : [235, 235, 235];
    const light = mode === "own" ? 0.7 + shade / 850 : 0.35 + shade / 392;
    const [r, g, b] = scaled ? ramp(view[mode][i] / top) : own;
    return `rgb(${(r * light) | 0},${(g * light) | 0},${(b * light) | 0})`;
  });
}

function drawScene() {
  const view = views[byId("view").value];
  const when = byId("after").checked ? "after" : "before";
  const [x, y, z] = view[when];
  // Both states share one box.
  const points = dots([x, y, z], x.length > 40000 ? 1.4 : 2.2, colours(view, when, byId("colour").value));
  return drawSpace([points], ends(view.before, 0.002), byId("view").value);
}

function drawSection() {
  const view = views[byId("place").value];
  const axis = Number(byId("axis").value);
  const [across, up] = [0, 1, 2].filter((other) => other !== axis);
  const depth = view.before[axis];
  const share = byId("position").value / 100;
  const half = Math.min(0.2, 1.3 / Math.sqrt(depth.length));
  const [near, far] = [Math.max(share - half, 0), Math.min(share + half, 1)].map((q) => quantile(depth, q));
  const inside = (_, i) => near <= depth[i] && depth[i] <= far;
  const traces = [["before", "#e0863c", 6], ["after", "#12335e", 4]].map(([name, color, size]) => ({
    name, mode: "markers", marker: { color, size }, hoverinfo: "skip",
    x: view[name][across].filter(inside), y: view[name][up].filter(inside),
  }));
  const title = (at) => ({ text: `${"xyz"[at]} (${unit})` });
  return Plotly.react("section", traces, {
    xaxis: { title: title(across), zeroline: false },
    yaxis: { title: title(up), zeroline: false, scaleanchor: "x" },
    legend: { orientation: "h", y: 1, yanchor: "bottom" },
    margin: { l: 55, r: 10, t: 35, b: 45 },
    uirevision: `${byId("place").value} ${axis}`,
  }, CONFIG);
}

function drawHistogram() {
  const end = quantile(views[0].moved, 0.99) || 1;
  const bars = { type: "histogram", histnorm: "percent", marker: { color: "#12335e" }, xbins: { start: 0, size: end / 50 } };
  return Plotly.react("histogram", [{ ...bars, x: views[0].moved.map((value) => Math.min(value, end)) }], {
    xaxis: { title: { text: `distance (${unit}); the last bar holds all longer ones`, font: { size: 12 } } },
    yaxis: { title: { text: "% of points" } },
    margin: { l: 55, r: 10, t: 10, b: 45 },
  }, CONFIG);
}

if (views.length) {
  byId("view").add(new Option(data.share < 1 ? `Everything, 1 point in ${1 / data.share}` : "Everything", 0));
  for (let place = 1; place < views.length; place++) {
    for (const id of ["view", "place"]) byId(id).add(new Option(`Place ${place}, every point`, place));
  }
  byId("colour").querySelector("[value=own]").disabled = !data.coloured;
  byId("ramp").style.background = `linear-gradient(to right, ${RAMP.map((colour) => `rgb(${colour})`)})`;
  for (const id of ["view", "before", "after", "colour"]) byId(id).addEventListener("change", drawScene);
  for (const id of ["place", "axis", "position"]) byId(id).addEventListener("input", drawSection);
  Promise.all([drawScene(), drawSection(), drawHistogram()]).then(() => document.body.classList.add("drawn"));
} else {
  document.querySelector("main").textContent = "No point was denoised, so there is nothing to draw.";
}
