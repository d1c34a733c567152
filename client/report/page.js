// Draws the report from the numbers that page.cc has put into the page.
const byId = (id) => document.getElementById(id);
const { id, info, ranges, anchor, rollout, planes, uploaded, transitions } = JSON.parse(
  byId("data").textContent,
);
const { state: states, action: actions } = info.model;

const STATUSES = [
  "",
  "fine",
  "outside the data",
  "outside the range",
  "forbidden",
  "terminal",
  "past the horizon",
];
const OUTSIDE_DATA = "2";
const [INK, GREY, BLUE, ORANGE] = ["#111827", "#aab2bd", "#2563eb", "#e8590c"];

const short = (number) =>
  number !== 0 && Math.abs(number) < 1e-3
    ? number.toExponential(1)
    : String(Number(number.toPrecision(4)));
const percent = (share) => `${Math.round(100 * share)}%`;
const width = (axis) => ranges[axis][1] - ranges[axis][0];
const spaced = (axis, count) =>
  Array.from({ length: count }, (_, i) => ranges[axis][0] + (i * width(axis)) / (count - 1));
const inRows = (list, length) =>
  Array.from({ length: list.length / length }, (_, i) => list.slice(i * length, (i + 1) * length));
const quantile = (list, share) =>
  list
    .filter(Number.isFinite)
    .sort((a, b) => a - b)
    .at(share * (list.length - 1)) ?? 0;
const describe = (state) => states.map(({ name }, i) => `${name} = ${short(state[i])}`).join(", ");
// Plotly reads its labels as HTML.
const label = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");

// Text goes in as text, never as markup.
function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function draw(panel, traces, layout) {
  const base = {
    margin: { l: 56, r: 12, t: 8, b: 42 },
    showlegend: false,
    hovermode: "closest",
    font: { size: 12 },
  };
  return Plotly.react(
    panel,
    traces,
    { ...base, ...layout },
    { responsive: true, displayModeBar: false },
  );
}

const line = (x, y, color, thickness = 1.5) => ({
  x,
  y,
  mode: "lines",
  line: { color, width: thickness },
});
const dots = (x, y, marker) => ({ x, y, mode: "markers", marker, cliponaxis: x.length > 1 });
const suffix = (index) => (index === 0 ? "" : index + 1);

function criterion({ discounted, average, first_exit, finite_horizon }) {
  if (discounted)
    return discounted.rate
      ? `discounted at ${discounted.rate} a second`
      : `discounted by ${discounted.factor} a step`;
  if (finite_horizon) return `over ${finite_horizon.seconds} s`;
  return (average && "average") || (first_exit && "until the first exit");
}

function showStatistics() {
  const { fit, report, spec } = info;
  const runs = report.rollouts ?? {};
  const shares = [
    [runs.success_share, "succeeded"],
    [runs.terminal_share, "ended"],
    [runs.forbidden_share, "entered a forbidden region"],
    [runs.outside_range_share, "left the ranges"],
    [runs.outside_data_share, "left the data"],
  ].filter(([share]) => share > 0);
  const limits = ({ min, max, values }) =>
    values.length ? `one of ${values.join(", ")}` : `${min ?? "-∞"} to ${max ?? "∞"}`;
  const column = (axis) => (axis.column ? `, from the column ${axis.column}` : "");
  const errors = ({ held_out_error, noise }) =>
    `held-out error ${short(held_out_error)} a step, noise ${short(noise)}`;
  const rows = [
    ["cost", spec.cost + (spec.kl_control_cost ? ", and the KL control cost" : "")],
    ["criterion", criterion(spec)],
    ...spec.terminal.map(({ when, cost }) => ["ends when", `${when}, at a cost of ${cost || 0}`]),
    ...spec.forbidden.map((region) => ["forbidden", region]),
    [
      "dt",
      `${info.model.dt} s${info.model.delay ? `, with a delay of ${info.model.delay} s` : ""}`,
    ],
    ...states.map((state, i) => [
      state.name,
      `${ranges[i].map(short).join(" to ")}${column(state)}; ${errors(fit.states[i])}`,
    ]),
    ...actions.map((action) => [action.name, limits(action) + column(action)]),
    [
      "fit",
      `${fit.transitions} transitions, ${fit.centres} kernel centres, ${percent(fit.outlier_share)} outliers, ${fit.seconds.toFixed(2)} s`,
    ],
    [
      "plan",
      `${report.cells.length ? `${report.cells.join(" × ")} cells, ` : ""}${report.sweeps} sweeps, ${report.seconds.toFixed(2)} s`,
    ],
    [
      "converged",
      `${report.converged ? "yes" : "no"}, to a residual of ${report.residual.toExponential(1)}`,
    ],
    "average_cost" in report
      ? ["average cost", `${short(report.average_cost)} a second`]
      : ["predicted cost", short(report.predicted_cost)],
    [
      "rollouts",
      [
        `${runs.count} on the model, mean cost ${short(runs.mean_cost ?? 0)}`,
        ...shares.map(([share, what]) => `${percent(share)} ${what}`),
      ].join(", "),
    ],
    ...(report.equilibrium.length
      ? [["settles at", describe(report.equilibrium.map((x) => Number(x.toFixed(4))))]]
      : []),
  ];
  for (const cells of rows) {
    const row = add(byId("statistics"), "tr");
    for (const textContent of cells) add(row, "td", { textContent });
  }
  for (const textContent of [...fit.warnings, ...report.warnings]) {
    add(byId("warnings"), "p", { textContent, className: "warning" });
  }
}

function drawRollout() {
  const times = rollout.map((step) => step.time);
  const series = [
    ...states.map(({ name }, i) => [
      name,
      line(
        times,
        rollout.map((step) => step.state[i]),
        INK,
      ),
    ]),
    ...actions.map(({ name }, i) => [
      name,
      line(
        times,
        rollout.map((step) => step.action[i]),
        ORANGE,
      ),
    ]),
  ];
  const layout = {
    grid: { rows: series.length, columns: 1, ygap: 0.15 },
    xaxis: { title: "seconds" },
  };
  for (const [i, [name]] of series.entries()) layout[`yaxis${suffix(i)}`] = { title: label(name) };
  byId("rollout").style.height = `${Math.max(340, 75 * series.length)}px`;
  byId("rollout-note").textContent =
    `On the learned model, without noise. Its last state is ${STATUSES[rollout.at(-1).status]}.`;
  return draw(
    "rollout",
    series.map(([name, trace], i) => ({ ...trace, name: label(name), yaxis: `y${suffix(i)}` })),
    layout,
  );
}

function wrap(axis, value) {
  const turns = states[axis].periodic ? Math.floor((value - ranges[axis][0]) / width(axis)) : 0;
  return value - turns * width(axis);
}

// The rollout's shadow on a plane, cut where an angle wraps.
function trajectory({ x, y }, color) {
  const points = [];
  for (const { state } of rollout) {
    const point = [wrap(x, state[x]), wrap(y, state[y])];
    const jumps = (axis, i) =>
      states[axis].periodic && Math.abs(point[i] - points.at(-1)[i]) > width(axis) / 2;
    if (points.length && [x, y].some(jumps)) points.push([null, null]);
    points.push(point);
  }
  const ring = { symbol: "circle-open", size: 11, color, line: { width: 2.5 } };
  return [
    line(
      points.map((p) => p[0]),
      points.map((p) => p[1]),
      color,
      2,
    ),
    dots([points[0][0]], [points[0][1]], ring),
  ];
}

// Arrows are shaped in shares of each range, so that their heads look right in any units.
function arrows({ x, y, drifts }, offset, color) {
  const rates = inRows(drifts, 4);
  const speed = (rate, at) => Math.hypot(rate[at] / width(x), rate[at + 1] / width(y));
  const typical = quantile(
    rates.map((rate) => speed(rate, 2)),
    0.8,
  );
  const [across, up] = [spaced(x, planes.arrows), spaced(y, planes.arrows)];
  const trace = { ...line([], [], color, 1.1), hoverinfo: "skip" };
  for (const [i, rate] of rates.entries()) {
    const scale =
      0.9 / (planes.arrows - 1) / Math.max(typical, speed(rate, offset), Number.MIN_VALUE);
    const [u, v] = [(scale * rate[offset]) / width(x), (scale * rate[offset + 1]) / width(y)];
    for (const [along, aside] of [
      [0, 0],
      [1, 0],
      [0.72, 0.14],
      [1, 0],
      [0.72, -0.14],
      [Number.NaN, 0],
    ]) {
      trace.x.push(across[i % planes.arrows] + (along * u - aside * v) * width(x));
      trace.y.push(up[Math.floor(i / planes.arrows)] + (along * v + aside * u) * width(y));
    }
  }
  return trace;
}

const stateAxis = (axis) => ({
  title: label(states[axis].name),
  range: [...ranges[axis]],
  zeroline: false,
  showgrid: false,
});
const logged = (axis) => transitions.map(({ state }) => state[axis]);

function drawPlane(slice) {
  const layout = () => ({ xaxis: stateAxis(slice.x), yaxis: stateAxis(slice.y) });
  const grid = { x: spaced(slice.x, planes.points), y: spaced(slice.y, planes.points) };
  const least = slice.costs.indexOf(quantile(slice.costs, 0));
  const best = dots([grid.x[least % planes.points]], [grid.y[Math.floor(least / planes.points)]], {
    size: 12,
    color: BLUE,
    line: { color: "white", width: 1.5 },
  });
  // The solver's prices for leaving the ranges would otherwise take up all the colours.
  const colours = {
    zmin: slice.costs[least],
    zmax: quantile(slice.costs, 0.95),
    colorscale: [
      [0, "#fffbe6"],
      [0.5, "#f6b26b"],
      [1, "#b5413a"],
    ],
  };
  const contours = {
    type: "contour",
    ...grid,
    z: inRows(slice.costs, planes.points),
    ...colours,
    ncontours: 18,
    line: { width: 0.5, color: "#0004" },
    colorbar: { thickness: 10 },
    name: "",
  };
  const unsure = [...slice.statuses].map((status) => (status === OUTSIDE_DATA ? 1 : 0));
  const shade = {
    type: "heatmap",
    ...grid,
    z: inRows(unsure, planes.points),
    zmin: 0,
    zmax: 1,
    colorscale: [
      [0, "#fff"],
      [1, "#ffd8bf"],
    ],
    showscale: false,
    hoverinfo: "skip",
  };
  const data = dots(logged(slice.x), logged(slice.y), { size: 3, color: BLUE, opacity: 0.5 });
  return [
    draw(
      "drift",
      [arrows(slice, 0, GREY), arrows(slice, 2, INK), ...trajectory(slice, ORANGE), best],
      layout(),
    ),
    draw("cost", [contours, ...trajectory(slice, INK), best], layout()),
    draw("coverage", [shade, data, ...trajectory(slice, INK)], layout()),
  ];
}

function drawLine({ costs, drifts, statuses }) {
  const layout = (title) => ({ xaxis: stateAxis(0), yaxis: { title } });
  const grid = spaced(0, planes.points);
  const drift = (offset, color) =>
    line(
      spaced(0, planes.arrows),
      inRows(drifts, 4).map((rate) => rate[offset]),
      color,
    );
  const least = costs.indexOf(quantile(costs, 0));
  const start = dots([wrap(0, rollout[0].state[0])], [0], {
    symbol: "circle-open",
    size: 11,
    color: INK,
  });
  const unsure = grid.filter((_, i) => statuses[i] === OUTSIDE_DATA);
  return [
    draw("drift", [drift(0, GREY), drift(2, INK), start], layout("rate of change")),
    draw(
      "cost",
      [
        line(grid, costs, INK),
        dots([grid[least]], [costs[least]], { size: 12, color: BLUE }),
        start,
      ],
      layout("cost-to-go"),
    ),
    draw(
      "coverage",
      [
        { type: "histogram", x: logged(0), marker: { color: BLUE } },
        dots(
          unsure,
          unsure.map(() => 0),
          { color: ORANGE },
        ),
      ],
      layout("transitions"),
    ),
  ];
}

function addChoice(text, name, options, chosen) {
  const select = add(add(byId("slice"), "label", { textContent: `${text} ` }), "select", { name });
  for (const option of options) add(select, "option", { textContent: option });
  select.selectedIndex = chosen;
  return select;
}

// Above two states the reader picks the plane, and where the other states are held. At first it
// is the plane that the rollout covers most, through where it ends.
function drawSlices() {
  if (states.length === 1) return drawLine(planes.slices[0]);
  const pairs = states.flatMap((_, x) => states.slice(x + 1).map((_, i) => [x, x + 1 + i]));
  const travel = states.map((_, i) => {
    const values = rollout.map(({ state }) => state[i]);
    return Math.min(1, (Math.max(...values) - Math.min(...values)) / width(i));
  });
  const areas = pairs.map(([x, y]) => travel[x] * travel[y]);
  const plane = addChoice(
    "Plane",
    "plane",
    pairs.map((pair) => pair.map((i) => states[i].name).join(" and ")),
    areas.indexOf(Math.max(...areas)),
  );
  const held = planes.levels.map((levels, i) =>
    addChoice(`${states[i].name} =`, `held${i}`, levels.map(short), levels.indexOf(anchor[i])),
  );
  const update = () => {
    const [x, y] = pairs[plane.selectedIndex];
    for (const [i, select] of held.entries()) select.parentElement.hidden = i === x || i === y;
    const isChosen = (value, i) =>
      i === x || i === y || value === planes.levels[i][held[i].selectedIndex];
    return drawPlane(
      planes.slices.find((slice) => slice.x === x && slice.y === y && slice.held.every(isChosen)),
    );
  };
  byId("slice").hidden = states.length === 2;
  byId("slice").addEventListener("change", update);
  return update();
}

function drawPrediction() {
  byId("coverage-note").textContent =
    `${transitions.length} of the ${uploaded} transitions uploaded now. Orange is where the model is unsure.`;
  const columns = Math.ceil(Math.sqrt(states.length));
  const grid = {
    rows: Math.ceil(states.length / columns),
    columns,
    pattern: "independent",
    xgap: 0.2,
    ygap: 0.35,
  };
  const layout = { grid };
  const traces = states.flatMap(({ name }, i) => {
    const [x, y] = ["logged", "predicted"].map((key) => transitions.map((step) => step[key][i]));
    const rms = Math.sqrt(
      x.reduce((sum, value, k) => sum + (value - y[k]) ** 2, 0) / Math.max(x.length, 1),
    );
    const ends = [quantile(x, 0), quantile(x, 1)];
    layout[`xaxis${suffix(i)}`] = {
      title: {
        text: `${label(name)}: rms error ${short(rms)} a second`,
        standoff: 4,
        font: { size: 12 },
      },
    };
    const axes = { xaxis: `x${suffix(i)}`, yaxis: `y${suffix(i)}`, name: "" };
    return [line(ends, ends, GREY), dots(x, y, { size: 3, color: BLUE, opacity: 0.5 })].map(
      (trace) => ({ ...trace, ...axes }),
    );
  });
  return draw("prediction", traces, layout);
}

function drawConvergence() {
  let done = 0;
  const traces = info.report.stages.map(({ name, residuals, rollout_cost }) => ({
    x: residuals.map(() => ++done),
    y: residuals,
    mode: "lines+markers",
    marker: { size: 4 },
    name: `${label(name)}: rollouts cost ${short(rollout_cost)}`,
  }));
  const yaxis = { title: "residual", type: "log", exponentformat: "power" };
  return draw("convergence", traces, { showlegend: true, xaxis: { title: "improvements" }, yaxis });
}

document.title = `${id}: version ${info.policy_version}, task ${info.task}`;
byId("title").textContent = document.title;
showStatistics();
Promise.all([drawRollout(), ...drawSlices(), drawPrediction(), drawConvergence()]).then(() => {
  document.body.dataset.drawn = "yes";
});
