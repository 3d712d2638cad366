"use strict";
const find = (selector) => document.querySelector(selector);
const [audio, view, track, canvas] = ["audio", "#view", "#track", "canvas"].map(find);
const length = Number(track.dataset.length);
const peaks = atob(canvas.dataset.peaks);
const rows = [...document.querySelectorAll("li")];
const times = rows.map((row) => Number(row.dataset.t));
const [RULER, WAVE, HEIGHT] = [20, 44, 292];
const TROUBLE = ".failed, .stalled, .early, .cut, .pause, .no_reply, .not_understood";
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

// The address always holds the moment, so that it can be copied.
function remember() {
  history.replaceState(null, "", `#${clock(time, 2)}`);
}

// Takes "0:42", "1:00:04", "42.5", "12s", "1m 5s" and "t=12". Anything else gives NaN.
function parseTime(given) {
  const text = given.toLowerCase().replace(/\s|^#?t=|^#/g, "").replace(",", ".");
  const units = /^(?:([\d.]+)h[a-z]*)?(?:([\d.]+)m(?:in[a-z]*)?)?(?:([\d.]+)(?:s[a-z]*)?)?$/.exec(text);
  const parts = units ? units.slice(1).map((part) => part ?? 0) : text.replace(/s$/, "").split(":");
  return text ? parts.reduce((sum, part) => sum * 60 + Number(part), 0) : NaN;
}

// "0:42" means all of that second, and most likely asks why the agent stopped in it.
function goTo(text) {
  const seconds = parseTime(text);
  if (!Number.isFinite(seconds)) return false;
  const inThatSecond = (n) => times[n] >= seconds && times[n] < seconds + 1;
  const stop = rows.find((row, n) => inThatSecond(n) && row.matches(".pause, .cut"));
  const exact = /[.,]/.test(text) || !stop;
  seek(exact ? seconds : Number(stop.dataset.t));
  // Of the rows of one moment, a link most likely means the one where something went wrong.
  const trouble = rows.find((row, n) => Math.abs(times[n] - time) <= 0.0051 && row.matches(TROUBLE));
  select(exact ? trouble ?? current : stop);
  current?.scrollIntoView({ block: "nearest" });
  return true;
}

function followLink() {
  goTo(location.hash.replaceAll("%20", ""));
}

function showBox(box) {
  seek(Number(box.style.getPropertyValue("--t")));
  select(undefined);
  find("#now span").textContent = box.title;
  remember();
}

// Rows must not come to rest under what stays in view.
function keepClear() {
  const fixed = getComputedStyle(find("#timeline")).position === "sticky" ? "#timeline" : "#player";
  find("ol").style.setProperty("--above", `${find(fixed).offsetHeight + 8}px`);
}

function follow() {
  if (audio.paused) return;
  show(audio.currentTime);
  requestAnimationFrame(follow);
}

audio?.addEventListener("play", follow);
audio?.addEventListener("pause", remember);
audio?.addEventListener("seeking", () => {
  if (Math.abs(audio.currentTime - time) <= 0.1) return;
  show(audio.currentTime);
  if (audio.paused) remember();
});
track.addEventListener("click", (event) => {
  const box = event.target.closest(".lane div");
  if (box) return showBox(box);
  seek((event.clientX - track.getBoundingClientRect().left) / zoom);
  remember();
});
track.addEventListener("keydown", (event) => {
  const box = event.target;
  const next = {
    ArrowLeft: box.previousElementSibling, ArrowRight: box.nextElementSibling, Enter: box, " ": box,
  }[event.key];
  if (!next) return;
  event.preventDefault();
  box.tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
  showBox(next);
});
find("ol").addEventListener("click", (event) => {
  const row = event.target.closest("li");
  if (!row || event.target.closest("details")) return;
  seek(Number(row.dataset.t));
  select(row);
  remember();
});
find("#go").addEventListener("submit", (event) => {
  event.preventDefault();
  if (goTo(event.target.elements.time.value)) return remember();
  select(undefined);
  find("#now span").textContent = "Type a time, such as 0:42 or 12s.";
});
find("#in").addEventListener("click", () => setZoom(zoom * 2));
find("#out").addEventListener("click", () => setZoom(zoom / 2));
view.addEventListener("scroll", draw);
addEventListener("resize", () => {
  setZoom(zoom);
  keepClear();
});
addEventListener("hashchange", followLink);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);

setZoom(length < 40 ? 30 : 60);
show(0);
select(undefined);
find("#now span").textContent = "Click anything to see what happened there, and why.";
keepClear();
followLink();
