const xyz = columns(floats(data.xyz));
const own = bytes(data.colour);
const cloud = dots(xyz, 1.6, Array.from(xyz[0], (_, i) => `rgb(${own.subarray(3 * i, 3 * i + 3)})`));

// One line through all cameras, broken between them.
function outlines(views, color, width) {
  const [x, y, z] = [0, 1, 2].map((axis) => views.flatMap((view) => (view.outline ? [...view.outline[axis], null] : [])));
  return { type: "scatter3d", mode: "lines", hoverinfo: "skip", x, y, z, line: { color, width } };
}

const cameras = outlines(data.views, "#9fc4ee", 2);
const box = ends(xyz, 0.02).map((range, axis) => {
  const values = [...range, ...cameras["xyz"[axis]]].filter(Number.isFinite);
  return [Math.min(...values), Math.max(...values)];
});

function divide() {
  byId("after").style.clipPath = `inset(0 ${100 - byId("divide").value}% 0 0)`;
}

function show() {
  const view = data.views[byId("view").value];
  for (const id of ["before", "after", "depth"]) {
    byId(id).hidden = !view[id];
    if (view[id]) byId(id).src = view[id];
  }
  byId("note").textContent = view.outline ? view.note : `No camera: ${view.note}`;
  return drawSpace([cloud, cameras, outlines([view], "#ff9d2e", 6)], box, "one", { x: 0.25, y: -1.5, z: 0.45 });
}

data.table.forEach((cells, row) => {
  const line = byId("table").insertRow();
  for (const text of cells) line.appendChild(document.createElement(row ? "td" : "th")).textContent = text;
  if (row) byId("view").add(new Option(cells[0], row - 1));
});
byId("view").addEventListener("change", show);
byId("divide").addEventListener("input", divide);
divide();
show().then(() => document.body.classList.add("drawn"));
