// The timeline, and the replay of one chunk. Names are users' text: they reach the page only as text, never as markup.
// Moments are shares of the schedule's time, from 0 to 1.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const [topology, canvas, slider, picker] = ["topology", "timeline", "time", "chunk"].map(byId);
const lines = numbered("line");
const marks = numbered("mark");
const HEADING = 22, AXIS = 22, THUMB = 8, PLAY_MILLISECONDS = 8000;
let frame = null; // the timeline's geometry, and its picture without the chunk and the cursor
let playing = null;

function numbered(kind) {
  return new Map([...topology.querySelectorAll(`[data-${kind}]`)].map((shape) => [Number(shape.dataset[kind]), shape]));
}

function formatMoment(moment) {
  const seconds = moment * data.time;
  const [unit, scale] = [["s", 1], ["ms", 1e3], ["us", 1e6]].find(([, each]) => data.time * each >= 1) ?? ["ns", 1e9];
  return `${Number((seconds * scale).toPrecision(4))} ${unit}`;
}

function loadColour(percent) {
  const at = (percent / 100) * (data.colours.length - 1);
  const low = Math.max(0, Math.min(Math.floor(at), data.colours.length - 2));
  return `rgb(${data.colours[low].map((channel, index) => channel + (data.colours[low + 1][index] - channel) * (at - low))})`;
}

function chosenHops() {
  const hops = picker.value === "" ? [] : data.chunks[picker.value].hops;
  return hops.map(([start, arrival, src, dst, reduce, lines, rows]) => ({ start, arrival, src, dst, reduce, lines, rows }));
}

function layOutTimeline() {
  const left = parseFloat(getComputedStyle(document.documentElement).getPropertyValue("--gutter"));
  const height = Math.max(3, Math.min(14, Math.floor(460 / data.rows.length)));
  let bottom = 0;
  const tops = data.rows.map((row, index) => {
    bottom += height + (row.section === data.rows[index - 1]?.section ? 0 : HEADING);
    return bottom - height;
  });
  const width = Math.max(canvas.clientWidth, left + 2 * THUMB), base = document.createElement("canvas");
  canvas.style.height = `${bottom + AXIS}px`;
  base.width = canvas.width = width * devicePixelRatio;
  base.height = canvas.height = (bottom + AXIS) * devicePixelRatio;
  frame = { left, span: width - left - THUMB, height, tops, bottom, base };
  paintRows(base.getContext("2d"));
}

function paintRows(pen) {
  const { left, span, height, tops, bottom } = frame;
  let labelled = -Infinity;
  pen.scale(devicePixelRatio, devicePixelRatio);
  const write = (text, x, y, align, font = "11px") => {
    Object.assign(pen, { textAlign: align, textBaseline: "middle", fillStyle: "#5b6575", font: `${font} system-ui, sans-serif` });
    pen.fillText(text, x, y, align === "right" ? left - 10 : span);
  };
  data.rows.forEach((row, index) => {
    const top = tops[index], edge = (bin) => Math.round(left + (bin * span) / row.percent.length);
    if (row.section !== data.rows[index - 1]?.section) write(row.section, left, top - 9, "left", "bold 11px");
    if (top - labelled >= 13) {
      write(row.name.length > 44 ? `${row.name.slice(0, 43)}\u2026` : row.name, left - 8, top + height / 2, "right");
      labelled = top;
    }
    row.percent.forEach((percent, bin) => {
      pen.fillStyle = percent ? loadColour(percent) : "#f4f6f9";
      pen.fillRect(edge(bin), top, edge(bin + 1) - edge(bin), height - (height > 5 ? 1 : 0));
    });
  });
  const least = (90 * data.time) / span, power = 10 ** Math.floor(Math.log10(least));
  const step = ([1, 2, 5, 10].find((each) => each * power >= least) * power) / data.time;
  for (let tick = 0; tick * span < span - 20; tick += step) {
    write(formatMoment(tick), left + tick * span, bottom + 14, "center");
    pen.fillRect(left + tick * span, bottom + 1, 1, 4);
  }
}

function paintTimeline(now, hops) {
  const { left, span, height, tops, bottom, base } = frame, pen = canvas.getContext("2d");
  pen.reset();
  pen.drawImage(base, 0, 0);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.fillStyle = "rgb(255 255 255 / 70%)";
  if (hops.length) tops.forEach((top) => pen.fillRect(left, top, span, height));
  for (const hop of hops) {
    pen.fillStyle = hop.start <= now ? "#0a58e0" : "#7fb0f0";
    for (const row of hop.rows) {
      pen.fillRect(left + hop.start * span, tops[row], Math.max(2, (hop.arrival - hop.start) * span), height - 1);
    }
  }
  pen.fillStyle = "#1c2330";
  pen.fillRect(left + now * span - 1, 0, 2, bottom + 3);
}

function paintTopology(now, hops) {
  topology.classList.toggle("following", hops.length > 0);
  for (const shape of topology.querySelectorAll(".moving, .moved")) shape.classList.remove("moving", "moved");
  for (const hop of hops.filter((each) => each.start <= now)) {
    const state = hop.arrival <= now ? "moved" : "moving";
    for (const line of hop.lines) lines.get(line).classList.add(state);
    marks.get(data.markOf[hop.src]).classList.add("moved");
    marks.get(data.markOf[hop.dst]).classList.add(state);
  }
  // Lines cross, so the chunk's go on top, just under the marks.
  const firstMark = marks.get(0);
  for (const state of ["moved", "moving"]) firstMark.before(...topology.querySelectorAll(`[data-line].${state}`));
}

function describe(now, hops) {
  if (!hops.length) return "Choose a chunk, or move the slider, to see its path in blue.";
  const flying = hops.filter((hop) => hop.start <= now && now < hop.arrival);
  const named = flying.slice(0, 3).map((hop) => `${data.nodes[hop.src]} -> ${data.nodes[hop.dst]}${hop.reduce ? " (reduce)" : ""}`);
  const arrived = `${hops.filter((hop) => hop.arrival <= now).length} of ${hops.length} transfers have arrived.`;
  if (!flying.length) return arrived;
  return `${arrived} In flight: ${named.join(", ")}${flying.length > 3 ? ` and ${flying.length - 3} more` : ""}.`;
}

function show() {
  const now = slider.value / slider.max, hops = chosenHops();
  byId("clock").textContent = formatMoment(now);
  byId("status").textContent = describe(now, hops);
  paintTopology(now, hops);
  paintTimeline(now, hops);
}

function seek(moment) {
  slider.value = moment * slider.max;
  if (picker.value === "") picker.value = "0";
  show();
}

function pause() {
  cancelAnimationFrame(playing);
  playing = null;
  byId("play").textContent = "Play";
}

function play() {
  const began = performance.now() - ((slider.value / slider.max) % 1) * PLAY_MILLISECONDS;
  const advance = () => {
    const moment = (performance.now() - began) / PLAY_MILLISECONDS;
    seek(moment);
    if (moment < 1) playing = requestAnimationFrame(advance);
    else pause();
  };
  byId("play").textContent = "Pause";
  advance();
}

function momentAt(event) {
  return (event.offsetX - frame.left) / frame.span;
}

function point(event) {
  const row = data.rows[frame.tops.findIndex((top) => top <= event.offsetY && event.offsetY < top + frame.height)];
  const moment = momentAt(event), percent = row?.percent[Math.floor(moment * row.percent.length)];
  byId("pointed").textContent =
    percent === undefined ? data.rowNote : `${row.name} (${row.section}): ${percent}% busy at ${formatMoment(moment)}`;
}

function start() {
  byId("replay").hidden = false;
  byId("sample").textContent = data.chunkNote;
  byId("pointed").textContent = data.rowNote;
  picker.append(...data.chunks.map((chunk, index) => new Option(chunk.name, index)));
  picker.addEventListener("change", () => { pause(); show(); });
  slider.addEventListener("input", () => { pause(); seek(slider.value / slider.max); });
  canvas.addEventListener("click", (event) => { pause(); seek(momentAt(event)); });
  canvas.addEventListener("mousemove", point);
  canvas.addEventListener("mouseleave", point);
  byId("play").addEventListener("click", () => (playing === null ? play() : pause()));
  addEventListener("resize", () => { layOutTimeline(); show(); });
  layOutTimeline();
  show();
}

if (data.chunks.length) start();
