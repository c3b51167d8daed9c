"use strict";
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const unit = data.unit || "file units";
const RAMP = [[68, 60, 150], [44, 130, 190], [50, 185, 140], [190, 220, 60], [255, 170, 30]];
const CONFIG = { responsive: true, displayModeBar: false };

const bytes = (text) => Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
const floats = (text) => new Float32Array(bytes(text).buffer);
const columns = (rows) => [0, 1, 2].map((axis) => rows.filter((_, i) => i % 3 === axis));
const quantile = (values, share) => values.slice().sort()[Math.floor(share * (values.length - 1))];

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
  // A square is two triangles, where a circle is dozens.
  const marker = { symbol: "square", size: x.length > 40000 ? 1.4 : 2.2, color: colours(view, when, byId("colour").value) };
  // Both states share one box, which far strays do not stretch.
  const ends = view.before.map((values) => [quantile(values, 0.002), quantile(values, 0.998)]);
  const longest = Math.max(...ends.map(([low, high]) => high - low)) || 1;
  const scene = { aspectmode: "manual", aspectratio: {}, dragmode: "turntable", uirevision: byId("view").value };
  ends.forEach(([low, high], axis) => {
    scene[`${"xyz"[axis]}axis`] = { visible: false, range: [low - longest / 20, high + longest / 20] };
    scene.aspectratio["xyz"[axis]] = 1.5 * ((high - low) / longest + 0.1);
  });
  const layout = { scene, margin: { l: 0, r: 0, t: 0, b: 0 }, paper_bgcolor: "#14181d", uirevision: scene.uirevision };
  return Plotly.react("scene", [{ type: "scatter3d", mode: "markers", hoverinfo: "skip", x, y, z, marker }], layout, CONFIG);
}

function steer(event) {
  const turn = { ArrowLeft: -0.2, ArrowRight: 0.2 }[event.key] ?? 0;
  const tilt = { ArrowDown: -0.15, ArrowUp: 0.15 }[event.key] ?? 0;
  const zoom = { "+": 0.8, "=": 0.8, "-": 1.25 }[event.key] ?? 1;
  if (event.ctrlKey || event.metaKey || (!turn && !tilt && zoom === 1)) return;
  event.preventDefault();
  const { x, y, z } = byId("scene").layout.scene.camera?.eye ?? { x: 1.25, y: 1.25, z: 1.25 };
  const range = Math.hypot(x, y, z) * zoom;
  const azimuth = Math.atan2(y, x) + turn;
  const elevation = Math.max(-1.5, Math.min(1.5, Math.atan2(z, Math.hypot(x, y)) + tilt));
  const flat = range * Math.cos(elevation);
  const eye = { x: flat * Math.cos(azimuth), y: flat * Math.sin(azimuth), z: range * Math.sin(elevation) };
  Plotly.relayout("scene", { "scene.camera.eye": eye });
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
  byId("scene").addEventListener("keydown", steer);
  Promise.all([drawScene(), drawSection(), drawHistogram()]).then(() => document.body.classList.add("drawn"));
} else {
  document.querySelector("main").textContent = "No point was denoised, so there is nothing to draw.";
}
