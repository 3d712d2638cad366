
"use strict";
const find = (selector) => document.querySelector(selector);
const [audio, view, track, canvas] = ["audio", "#view", "#track", "canvas"].map(find);
const length = Number(track.dataset.length);
const peaks = atob(canvas.dataset.peaks);
const rows = [...document.querySelectorAll("li")];
const times = rows.map((row) => Number(row.dataset.t));
const [RULER, WAVE, HEIGHT] = [20, 44, 292];
let zoom, current, time = 0;

function clock(seconds, digits) {
  const whole = Number(seconds.toFixed(digits));
  const rest = (whole % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  return `${Math.floor(whole / 60)}:${rest}`;
}

// Only what is in view is drawn, so a long call costs no more than a short one.
function draw() {
  const width = view.clientWidth, from = view.scrollLeft;
  canvas.style.width = `${width}px`;
  canvas.width = width * devicePixelRatio;
  canvas.height = HEIGHT * devicePixelRatio;
  const pen = canvas.getContext("2d"), style = getComputedStyle(track);
  pen.scale(devicePixelRatio, devicePixelRatio);
  const use = (colour) => { pen.fillStyle = style.getPropertyValue(colour); };
  const step = [1, 2, 5, 10, 30, 60, 300, 600].find((seconds) => seconds * zoom >= 60) ?? 1800;
  pen.font = "11px system-ui";
  for (let t = Math.floor(from / zoom / step) * step; t * zoom < from + width; t += step) {
    use("--line");
    pen.fillRect(t * zoom - from, 4, 1, HEIGHT);
    use("--soft");
    pen.fillText(clock(t, 0), t * zoom - from + 4, 13);
  }
  use("--caller");
  drawWave(pen, 0, RULER + WAVE / 2, from, width);
  use("--agent");
  drawWave(pen, 1, HEIGHT - WAVE / 2, from, width);
}

function drawWave(pen, side, middle, from, width) {
  const perPixel = Number(canvas.dataset.rate) / zoom;
  for (let x = 0; x < width; x++) {
    const first = Math.floor((from + x) * perPixel);
    if (2 * first >= peaks.length) return;
    let level = 0;
    for (let n = first; n < first + perPixel; n++) {
      level = Math.max(level, peaks.charCodeAt(2 * n + side) || 0);
    }
    const half = Math.max(0.5, (level / 255) * (WAVE / 2 - 1));
    pen.fillRect(x, middle - half, 1, 2 * half);
  }
}

function setZoom(wanted) {
  const middle = zoom ? (view.scrollLeft + view.clientWidth / 2) / zoom : 0;
  zoom = Math.min(600, Math.max(wanted, view.clientWidth / (length + 0.5)));
  track.style.setProperty("--zoom", `${zoom}px`);
  view.scrollLeft = middle * zoom - view.clientWidth / 2;
  find("#playhead").style.transform = `translateX(${time * zoom}px)`;
  draw();
}

function show(seconds) {
  time = seconds;
  const x = time * zoom;
  find("#playhead").style.transform = `translateX(${x}px)`;
  if (x < view.scrollLeft || x > view.scrollLeft + view.clientWidth - 20) {
    view.scrollLeft = x - view.clientWidth / 3;
  }
  find("#now b").textContent = clock(time, 2);
  select(rows[times.findLastIndex((t) => t <= time + 0.005)]);
}

function select(row) {
  if (row === current) return;
  current?.classList.remove("current");
  (current = row)?.classList.add("current");
  const words = row?.querySelector(".heard") ?? row?.querySelector("p");
  const speaker = row?.matches(".caller, .agent") ? `${row.children[1].textContent}: ` : "";
  find("#now span").textContent = speaker + (words?.textContent ?? "");
}

function seek(seconds) {
  show(Math.min(Math.max(seconds, 0), length));
  if (audio) audio.currentTime = time;
}

// "0:42" means all of that second, and most likely asks why the agent stopped in it.
function goTo(text) {
  const seconds = text.split(":").reduce((sum, part) => sum * 60 + Number(part), 0);
  if (!text.trim() || !Number.isFinite(seconds)) return;
  const inThatSecond = (n) => times[n] >= seconds && times[n] < seconds + 1;
  const stop = rows.find((row, n) => inThatSecond(n) && row.matches(".pause, .cut"));
  const exact = text.includes(".") || !stop;
  seek(exact ? seconds : Number(stop.dataset.t));
  if (!exact) select(stop);
  current?.scrollIntoView({ block: "end" });
}

function follow() {
  if (audio.paused) return;
  show(audio.currentTime);
  requestAnimationFrame(follow);
}

audio?.addEventListener("play", follow);
audio?.addEventListener("seeking", () => {
  if (Math.abs(audio.currentTime - time) > 0.1) show(audio.currentTime);
});
track.addEventListener("click", (event) => {
  const box = event.target.closest(".lane div");
  const pointed = (event.clientX - track.getBoundingClientRect().left) / zoom;
  seek(box ? Number(box.style.getPropertyValue("--t")) : pointed);
  if (!box) return;
  select(undefined);
  find("#now span").textContent = box.title;
});
find("ol").addEventListener("click", (event) => {
  const row = event.target.closest("li");
  if (!row) return;
  seek(Number(row.dataset.t));
  select(row);
});
find("#go").addEventListener("submit", (event) => {
  event.preventDefault();
  goTo(event.target.elements.time.value);
});
find("#in").addEventListener("click", () => setZoom(zoom * 2));
find("#out").addEventListener("click", () => setZoom(zoom / 2));
view.addEventListener("scroll", draw);
addEventListener("resize", () => setZoom(zoom));
addEventListener("hashchange", () => goTo(location.hash.slice(1)));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);

setZoom(length < 40 ? 30 : 60);
show(0);
find("#now span").textContent ||= "Click anything to see what happened there, and why.";
goTo(location.hash.slice(1));
