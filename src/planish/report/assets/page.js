"use strict";
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const CONFIG = { responsive: true, displayModeBar: false };

const bytes = (text) => Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
const floats = (text) => new Float32Array(bytes(text).buffer);
const columns = (rows) => [0, 1, 2].map((axis) => rows.filter((_, i) => i % 3 === axis));
const quantile = (values, share) => values.slice().sort()[Math.floor(share * (values.length - 1))];

// A square is two triangles, where a circle is dozens.
const dots = ([x, y, z], size, color) => ({ type: "scatter3d", mode: "markers", hoverinfo: "skip", x, y, z, marker: { symbol: "square", size, color } });

// The box of some points, which far strays do not stretch.
const ends = (xyz, share) => xyz.map((values) => [quantile(values, share), quantile(values, 1 - share)]);

function drawSpace(traces, box, uirevision, eye = { x: 1.25, y: 1.25, z: 1.25 }) {
  const longest = Math.max(...box.map(([low, high]) => high - low)) || 1;
  const camera = byId("scene").layout?.uirevision === uirevision ? byId("scene").layout.scene.camera : { eye };
  const scene = { aspectmode: "manual", aspectratio: {}, dragmode: "turntable", camera, uirevision };
  box.forEach(([low, high], axis) => {
    scene[`${"xyz"[axis]}axis`] = { visible: false, range: [low - longest / 20, high + longest / 20] };
    scene.aspectratio["xyz"[axis]] = 1.5 * ((high - low) / longest + 0.1);
  });
  const layout = { scene, showlegend: false, margin: { l: 0, r: 0, t: 0, b: 0 }, paper_bgcolor: "#14181d", uirevision };
  return Plotly.react("scene", traces, layout, CONFIG);
}

function steer(event) {
  const turn = { ArrowLeft: -0.2, ArrowRight: 0.2 }[event.key] ?? 0;
  const tilt = { ArrowDown: -0.15, ArrowUp: 0.15 }[event.key] ?? 0;
  const zoom = { "+": 0.8, "=": 0.8, "-": 1.25 }[event.key] ?? 1;
  if (event.ctrlKey || event.metaKey || (!turn && !tilt && zoom === 1)) return;
  event.preventDefault();
  const { x, y, z } = byId("scene").layout.scene.camera.eye;
  const range = Math.hypot(x, y, z) * zoom;
  const azimuth = Math.atan2(y, x) + turn;
  const elevation = Math.max(-1.5, Math.min(1.5, Math.atan2(z, Math.hypot(x, y)) + tilt));
  const flat = range * Math.cos(elevation);
  const eye = { x: flat * Math.cos(azimuth), y: flat * Math.sin(azimuth), z: range * Math.sin(elevation) };
  Plotly.relayout("scene", { "scene.camera.eye": eye });
}

byId("scene").addEventListener("keydown", steer);
