// Draws each figure's marks, which plot.rs and coordinates.rs encode, as SVG at the figure's current width.
// Text is set only through textContent, and style only through attributes, so that a saved SVG is self-contained.
"use strict";

const PALETTE = { primary: "#23608f", light: "#a9c8e0", accent: "#d9661f", muted: "#98a1ad" };
const CATEGORICAL_PALETTE = ["#23608f", "#e08a3c", "#3d9a7b", "#b8577e", "#5ba3d0", "#b39a2b", "#7b68b5", "#6b7785"];
const FONT_FAMILY = "Inter, system-ui, Helvetica, Arial, sans-serif";
const TEXT_COLOR = "#5d6877";
const CHARACTER_WIDTH = 6.3;
const LEGEND_HEIGHT = 16;
const NON_FINITE_CODE = 65535;
const SCATTER_LAYER_COUNT = 8;

function appendElement(parent, tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const name in attributes) element.setAttribute(name, attributes[name]);
  element.textContent = text;
  parent?.append(element);
  return element;
}

// Decodes `first step` to an arithmetic sequence of `length` values, or `min max codes` to the quantized values.
function decodeCoordinates(encoded, length) {
  const [first, second, codes] = encoded.split(" ");
  if (codes === undefined) return Array.from({ length }, (_, i) => +first + i * second);
  const bytes = atob(codes);
  return Array.from({ length: bytes.length / 2 }, (_, i) => {
    const code = bytes.charCodeAt(2 * i) + 256 * bytes.charCodeAt(2 * i + 1);
    return code === NON_FINITE_CODE ? NaN : +first + (second - first) * (code / (NON_FINITE_CODE - 1));
  });
}

function readMark({ dataset }) {
  const { shape, color } = dataset;
  const lineCount = +(dataset.lines ?? 1);
  const y = decodeCoordinates(dataset.y);
  const x = decodeCoordinates(dataset.x, shape === "lines" ? y.length / lineCount : y.length);
  const upperBounds = decodeCoordinates(dataset.upper ?? "0 0", 0);
  return { shape, color, lineCount, x, y, upperBounds, step: +dataset.x.split(" ")[1] };
}

const isBar = (mark) => mark.shape === "bars" || mark.shape === "stems";

function truncateText(text, maxLength) {
  return text.length > maxLength ? text.slice(0, Math.max(1, maxLength - 1)) + "…" : text;
}

// Returns the range of an axis (as exponents on a log scale), with a relative margin except below a baseline of zero.
function computeAxisRange(values, scale, margin, hasBaseline) {
  const finiteValues = values.map(scale === "log" ? Math.log10 : Number).filter((value) => Math.abs(value) < 1e300);
  let min = finiteValues.reduce((a, b) => Math.min(a, b), finiteValues[0] ?? 0);
  let max = finiteValues.reduce((a, b) => Math.max(a, b), min);
  if (max - min <= 1e-14 * Math.abs(max)) [min, max] = [min - (Math.abs(min) / 2 || 1), max + (Math.abs(max) / 2 || 1)];
  return [hasBaseline && min === 0 ? 0 : min - margin * (max - min), max + margin * (max - min)];
}

// Returns up to about `maxCount` ticks at round values, each as [value, label].
function chooseTicks([min, max], scale, maxCount) {
  if (scale === "log") return chooseLogTicks([min, max], maxCount);
  const minStep = Math.max((max - min) / maxCount, scale === "integer" ? 1 : 0);
  const decade = 10 ** Math.floor(Math.log10(minStep));
  const step = decade * [1, 2, 5, 10].find((multiple) => multiple * decade >= minStep * 0.999);
  const firstIndex = Math.ceil(min / step);
  const values = Array.from({ length: Math.floor(max / step) - firstIndex + 1 }, (_, i) => (firstIndex + i) * step);
  if (values.length < 2 && maxCount < 12) return chooseTicks([min, max], scale, maxCount + 1);
  return values.map((value) => [value, formatTickLabel(value, step)]);
}

function chooseLogTicks([minExponent, maxExponent], maxCount) {
  const decades = Array.from({ length: Math.ceil(maxExponent) + 1 }, (_, exponent) => 10 ** exponent);
  const listValues = (multiples) =>
    decades
      .flatMap((decade) => multiples.map((multiple) => multiple * decade))
      .filter((value) => value >= 10 ** minExponent && value <= 10 ** maxExponent);
  const candidates = [listValues([1, 2, 5]), listValues([1, 3])];
  const values = candidates.find((candidate) => candidate.length <= maxCount) ?? listValues([1]);
  const stride = Math.ceil(values.length / maxCount);
  return values.filter((_, i) => i % stride === 0).map((value) => [value, formatTickLabel(value, value)]);
}

function formatTickLabel(value, step) {
  if (value === 0) return "0";
  const exponent = Math.floor(Math.log10(step) + 1e-9);
  const isScientific = exponent > 4 || (exponent < -4 && Math.abs(value) < 1e-3);
  const text = isScientific ? (+value.toPrecision(12)).toExponential() : value.toFixed(Math.max(0, -exponent));
  return text.replace("e+", "e").replaceAll("-", "−");
}

function drawPath(svg, path, stroke, width, attributes) {
  appendElement(svg, "path", { d: path, fill: "none", stroke, "stroke-width": width, ...attributes });
}

function drawSegments(svg, endpoints, stroke, width, attributes) {
  const path = endpoints.map(([from, to]) => (from && to ? `M${from}L${to}` : "")).join("");
  drawPath(svg, path, stroke, width, attributes);
}

function drawPoints(svg, points, color, size, opacity) {
  const path = points.map((point) => (point ? `M${point}h0` : "")).join("");
  drawPath(svg, path, PALETTE[color], size, { "stroke-linecap": "round", opacity });
}

function drawColumns(svg, { x, y, color }, view, width) {
  const endpoints = x.map((value, i) => [view.projectPoint(value, 0), view.projectPoint(value, y[i])]);
  drawSegments(svg, endpoints, PALETTE[color], width);
}

function drawLines(svg, { x, y, lineCount, color }, view) {
  const length = y.length / lineCount;
  const width = color === "categorical" || lineCount > 1 ? 0.9 : 1.7;
  for (let line = 0; line < lineCount; line++) {
    const start = line * length;
    const values = y.slice(start, start + length);
    const points = values.map((value, i) => view.projectPoint(x[(start + i) % x.length], value));
    const path = points.map((point, i) => (point ? (points[i - 1] ? "L" : "M") + point : "")).join("");
    const stroke = PALETTE[color] ?? CATEGORICAL_PALETTE[line % CATEGORICAL_PALETTE.length];
    drawPath(svg, path, stroke, width, { "stroke-linejoin": "round" });
  }
}

function drawBars(svg, mark, view) {
  const width = view.projectLength(mark.step);
  drawColumns(svg, mark, view, width > 4 ? width - 1 : width);
}

function drawStems(svg, mark, view) {
  drawColumns(svg, mark, view, Math.min(28, Math.max(1, 0.62 * view.projectLength(mark.step))));
}

function drawDots(svg, { x, y, color }, view) {
  const points = x.map((value, i) => view.projectPoint(value, y[i]));
  drawPoints(svg, points, color, x.length > 60 ? 3.2 : 5.5, 1);
}

function drawScatter(svg, { x, y, color }, view) {
  // The jitter along an integer axis is a low-discrepancy additive recurrence.
  const computeJitter = (scale, i, increment) => (scale === "integer" ? 0.5 * (((i * increment) % 1) - 0.5) : 0);
  const points = x.map((value, i) =>
    view.projectPoint(value + computeJitter(view.xScale, i, 0.7549), y[i] + computeJitter(view.yScale, i, 0.5698)),
  );
  // Opacity applies to a path as a whole, so overlapping dots darken only if they are in different paths.
  for (let layer = 0; layer < SCATTER_LAYER_COUNT; layer++) {
    const layerPoints = points.filter((_, i) => i % SCATTER_LAYER_COUNT === layer);
    drawPoints(svg, layerPoints, color, 4, 0.35);
  }
}

function drawBand(svg, { x, y, upperBounds, color }, view) {
  const projectEdge = (bounds) => x.map((value, i) => view.projectPoint(value, bounds[i])).filter(Boolean);
  const outline = [...projectEdge(y), ...projectEdge(upperBounds).reverse()];
  const opacity = color === "muted" ? 0.22 : 0.5;
  if (outline.length) appendElement(svg, "path", { d: `M${outline.join("L")}Z`, fill: PALETTE[color], opacity });
}

function drawRanges(svg, { x, y, upperBounds, color }, view) {
  const width = Math.min(4, Math.max(1, (0.6 * view.projectLength(x.at(-1) - x[0] + 1)) / x.length));
  const endpoints = x.map((value, i) => [view.projectPoint(value, y[i]), view.projectPoint(value, upperBounds[i])]);
  drawSegments(svg, endpoints, PALETTE[color], width, { "stroke-linecap": "round" });
}

function drawReferenceLine(svg, { y, color }, view) {
  drawSegments(svg, [view.projectHorizontalLine(y[0])], PALETTE[color], 1, { "stroke-dasharray": "4 3" });
}

// The function that draws each shape, as (svg, mark, view). `view` maps data coordinates to path coordinates.
const SHAPE_RENDERERS = {
  lines: drawLines,
  segments: drawLines,
  bars: drawBars,
  stems: drawStems,
  dots: drawDots,
  scatter: drawScatter,
  band: drawBand,
  ranges: drawRanges,
  reference: drawReferenceLine,
};

// Draws the entries leftwards from `right`.
function drawLegend(svg, entries, right) {
  for (const { dataset } of [...entries].reverse()) {
    right -= 5.8 * dataset.legend.length;
    appendElement(svg, "text", { x: right, y: 12 }, dataset.legend);
    appendElement(svg, "circle", { cx: right - 8, cy: 8, r: 4, fill: PALETTE[dataset.color] });
    right -= 22;
  }
}

function drawAxisTitle(svg, text, maxWidth, position) {
  appendElement(svg, "text", { "text-anchor": "middle", ...position }, truncateText(text, maxWidth / 5.5));
}

function measureLabels(ticks) {
  return CHARACTER_WIDTH * Math.max(1, ...ticks.map(([, label]) => label.length));
}

// Returns a function that maps an axis range to the pixels from `start` to `end`.
function createProjection([min, max], scale, start, end) {
  return (value) => {
    const fraction = ((scale === "log" ? Math.log10(value) : value) - min) / (max - min);
    return +(start + (end - start) * fraction).toFixed(1);
  };
}

// Formats a point of a path. Returns an empty string if it is not finite, or far outside the plot.
function formatPoint(x, y) {
  return Math.abs(x) + Math.abs(y) < 1e6 ? `${x} ${y}` : "";
}

function drawFigure(figure, width, plotHeight) {
  const marks = [...figure.querySelectorAll("[data-shape]")].map(readMark);
  const rowLabels = [...figure.querySelectorAll("[data-row]")].map((row) =>
    truncateText(row.dataset.row, width / 2.5 / CHARACTER_WIDTH),
  );
  const { x: xTitle, y: yTitle, xScale, yScale } = figure.dataset;
  // With row labels, x runs downwards and y to the right.
  const isTransposed = rowLabels.length > 0;
  const legendEntries = figure.querySelectorAll("[data-legend]");
  const legendHeight = legendEntries.length ? LEGEND_HEIGHT : 0;
  const height = isTransposed ? 44 + 18 * rowLabels.length : plotHeight + legendHeight;

  const xValues = marks.flatMap((mark) =>
    isBar(mark) ? [mark.x[0] - mark.step / 2, mark.x.at(-1) + mark.step / 2] : mark.x,
  );
  const yValues = marks.flatMap((mark) => [...mark.y, ...mark.upperBounds, isBar(mark) ? 0 : NaN]);
  const hasScatter = marks.some((mark) => mark.shape === "scatter");
  const padForJitter = (values, scale) =>
    scale === "integer" && hasScatter ? values.flatMap((value) => [value - 0.3, value + 0.3]) : values;
  const xRange = isTransposed
    ? [rowLabels.length + 0.6, 0.4]
    : computeAxisRange(padForJitter(xValues, xScale), xScale, 0.02, false);
  const yRange = computeAxisRange(padForJitter(yValues, yScale), yScale, 0.05, marks.some(isBar));

  const svg = appendElement(null, "svg", {
    viewBox: `0 0 ${width} ${height}`,
    role: "img",
    "font-family": FONT_FAMILY,
    "font-size": 10.5,
    fill: TEXT_COLOR,
    "aria-label": getCaption(figure),
  });
  const [top, bottom, right] = [8 + legendHeight, height - 33, width - 6];
  drawLegend(svg, legendEntries, right);
  const [bottomTitle, leftTitle] = isTransposed ? [yTitle, ""] : [xTitle, yTitle];
  const leftTicks = isTransposed
    ? rowLabels.map((label, i) => [i + 1, label])
    : chooseTicks(yRange, yScale, Math.floor((bottom - top) / 20));
  const left = (leftTitle ? 22 : 7) + measureLabels(leftTicks);

  const [bottomRange, bottomScale] = isTransposed ? [yRange, yScale] : [xRange, xScale];
  const minTickSpacing = xScale === "integer" && !isTransposed ? 24 : 40;
  const tickSpacing = Math.max(minTickSpacing, 10 + measureLabels(chooseTicks(bottomRange, bottomScale, 6)));
  const maxTickCount = Math.min(xScale === "integer" ? 17 : 9, Math.floor((right - left) / tickSpacing));
  const bottomTicks = chooseTicks(bottomRange, bottomScale, Math.max(2, maxTickCount));
  const toPixelX = createProjection(bottomRange, bottomScale, left, right);
  const toPixelY = createProjection(isTransposed ? xRange : yRange, "linear", bottom, top);

  for (const [value, label] of leftTicks)
    appendElement(svg, "text", { x: left - 5, y: toPixelY(value) + 3.5, "text-anchor": "end" }, label);
  for (const [value, label] of bottomTicks) {
    const x = Math.min(toPixelX(value), width - (CHARACTER_WIDTH * label.length) / 2);
    appendElement(svg, "text", { x, y: bottom + 15, "text-anchor": "middle" }, label);
  }
  const gridLines = isTransposed
    ? bottomTicks.map(([value]) => `M${toPixelX(value)} ${top}V${bottom}`)
    : leftTicks.map(([value]) => `M${left} ${toPixelY(value)}H${right}`);
  drawPath(svg, gridLines.join(""), "#eceef2", 1);
  const tickMarks = bottomTicks.map(([value]) => `M${toPixelX(value)} ${bottom}v4`);
  drawPath(svg, `M${left} ${bottom}H${right}` + tickMarks.join(""), "#b9c0ca", 1);
  drawAxisTitle(svg, bottomTitle, right - left, { x: (left + right) / 2, y: height - 3 });
  drawAxisTitle(svg, leftTitle, bottom, { transform: `translate(10 ${(top + bottom) / 2}) rotate(-90)` });

  const view = {
    xScale,
    yScale,
    projectPoint: (x, y) =>
      isTransposed ? formatPoint(toPixelX(y), toPixelY(x)) : formatPoint(toPixelX(x), toPixelY(y)),
    projectHorizontalLine: (y) => [formatPoint(left, toPixelY(y)), formatPoint(right, toPixelY(y))],
    projectLength: (step) => Math.abs((step * (isTransposed ? bottom - top : right - left)) / (xRange[1] - xRange[0])),
  };
  for (const mark of marks) SHAPE_RENDERERS[mark.shape](svg, mark, view);
  figure.querySelector("svg")?.remove();
  figure.append(svg);
}

function getCaption(figure) {
  const name = figure.closest("article")?.dataset.name;
  return (name ? `${name}: ` : "") + figure.querySelector("figcaption").textContent;
}

function saveFigure(figure) {
  const svg = figure.querySelector("svg").cloneNode(true);
  const caption = getCaption(figure);
  const { width, height } = figure.querySelector("svg").viewBox.baseVal;
  const attributes = { viewBox: `0 -18 ${width} ${height + 18}`, width, height: height + 18 };
  for (const name in attributes) svg.setAttribute(name, attributes[name]);
  svg.prepend(appendElement(null, "rect", { y: -18, width, height: attributes.height, fill: "#fff" }));
  appendElement(svg, "text", { x: 2, y: -4, fill: "#1c2430", "font-size": 12.5 }, caption);
  const link = document.createElement("a");
  link.href = "data:image/svg+xml," + encodeURIComponent(new XMLSerializer().serializeToString(svg).toWellFormed());
  link.download = caption.replace(/[^\p{L}\p{N}]+/gu, "-").replace(/^-|-$/g, "") + ".svg";
  link.click();
}

const figures = [...document.querySelectorAll("figure")];
const drawnWidths = new Map();

// All sizes are read before anything is drawn, so that the browser computes the layout once.
function drawResizedFigures() {
  const sizes = figures.map((figure) => [
    figure,
    figure.clientWidth,
    +getComputedStyle(figure).getPropertyValue("--height"),
  ]);
  for (const [figure, width, height] of sizes) {
    if (width > 0 && drawnWidths.get(figure) !== width) drawFigure(figure, width, height);
    drawnWidths.set(figure, width);
  }
}

for (const figure of figures) {
  const button = Object.assign(document.createElement("button"), {
    textContent: "Save SVG",
    onclick: () => saveFigure(figure),
  });
  figure.append(button);
}
drawResizedFigures();
// The first pass may make the page long enough for a scroll bar, which narrows the figures.
drawResizedFigures();
addEventListener("resize", drawResizedFigures);
