// Runs after the page's own script, and appends the page's state as JSON for browser.rs.
{
  let savedSvg;
  HTMLAnchorElement.prototype.click = function () {
    savedSvg = new DOMParser().parseFromString(decodeURIComponent(this.href.split(",")[1]), "image/svg+xml");
  };
  const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];
  const plots = queryAll("figure").map((figure) => {
    figure.querySelector("button").click();
    const svg = figure.querySelector("svg");
    return {
      caption: svg.getAttribute("aria-label"),
      saved_text: queryAll("text", savedSvg).map((text) => text.textContent),
      y_values: queryAll("[data-shape]", figure).map((mark) => readMark(mark).y),
      // The first two paths are the grid and the axis.
      is_drawn:
        queryAll("path", svg).length > 2 &&
        !/NaN|Infinity|undefined/.test(svg.outerHTML) &&
        !savedSvg.querySelector("parsererror"),
    };
  });
  const links = queryAll("[src], [href]").map(
    (element) => element.getAttribute("src") ?? element.getAttribute("href"),
  );
  const pageState = {
    text: document.body.innerText,
    plots,
    requests: [
      ...performance.getEntriesByType("resource").map((entry) => entry.name),
      ...links.filter((link) => link !== "data:," && !(link[0] === "#" && document.getElementById(link.slice(1)))),
    ],
    injected_count: queryAll("[data-injected]").length,
    has_overflow: document.documentElement.scrollWidth > innerWidth,
  };
  const textContent = JSON.stringify(pageState).replaceAll("<", "\\u003c");
  document.body.append(Object.assign(document.createElement("script"), { type: "application/json", textContent }));
  console.log("probed");
}
