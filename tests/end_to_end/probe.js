// Appended to a report by report_test.cc. Once all is drawn it says what the page shows, then picks
// the last plane and the first level of each held state, and says it again.
function look() {
  const plots = [...document.querySelectorAll(".picture")];
  const cost = document.getElementById("cost");
  const isDrawn = (plot) =>
    plot.querySelector(".cartesianlayer .trace path, .cartesianlayer .contour path");
  return {
    drawn: plots
      .filter(isDrawn)
      .map((plot) => plot.id)
      .join(" "),
    axes: [...cost.querySelectorAll(".xtitle, .ytitle")]
      .map((title) => title.textContent)
      .join(" "),
    held: [...document.querySelectorAll("#slice label:not([hidden]) select:not([name=plane])")].map(
      (select) => Number(select.value),
    ),
    choosable: document.getElementById("slice").checkVisibility(),
    costs: cost.data[0].z?.[4] ?? cost.data[0].y,
    angles: document.getElementById("rollout").data[0].y,
    logged: document.getElementById("prediction").data.at(-1).x,
    predicted: document.getElementById("prediction").data.at(-1).y,
    text: document.body.innerText,
    title: document.title,
  };
}

function probe() {
  if (!document.body.dataset.drawn) return setTimeout(probe, 10);
  const first = look();
  for (const select of document.querySelectorAll("select")) {
    select.selectedIndex = select.name === "plane" ? select.length - 1 : 0;
  }
  document.getElementById("slice").dispatchEvent(new Event("change"));
  setTimeout(() => {
    document.documentElement.textContent = btoa(
      String.fromCharCode(...new TextEncoder().encode(JSON.stringify({ first, second: look() }))),
    );
  }, 100);
}

probe();
