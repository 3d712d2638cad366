import { Call } from "./call.js";
import { Captions, callerWait, seconds } from "./captions.js";

const $ = (id) => document.getElementById(id);
const LABELS = { off: "Ready", connecting: "Connecting", initializing: "Starting", listening: "Listening", thinking: "Thinking", speaking: "Speaking" };
const BARS = 250; // Of 80 ms each.

const SECOND_CLICK = 600;
const HINTS = {
  off: "Press Talk and say something, or type below.\nYou can interrupt the agent at any time.",
  connecting: "Calling the agent…",
  voice: "Say something, or type below.\nYou can interrupt the agent at any time.",
  text: "Type a message below.",
};

let call = null;
let captions = null;
let levels = [];
let muted = false;
let endedAt = -Infinity;

function setState(state = document.body.dataset.state) {
  const isHeard = call?.hasMicrophone && !muted;
  const deaf = state === "listening" && !isHeard && (muted ? "Muted" : "Waiting for text");
  document.body.dataset.state = state;
  document.body.toggleAttribute("data-deaf", Boolean(deaf));
  $("state").textContent = deaf || (LABELS[state] ?? state);
  $("talk").textContent = state === "off" ? "Talk" : "Hang up";
  $("mute").textContent = muted ? "Unmute" : "Mute";
  $("mute").classList.toggle("muted", muted);
  if (!call && document.activeElement === $("mute")) $("talk").focus();
  $("mute").hidden = !call?.hasMicrophone;
  $("hint").textContent = HINTS[state] ?? (isHeard ? HINTS.voice : HINTS.text);
}

function showLatency(latencies) {
  const sorted = [...latencies].sort((a, b) => a - b);
  const median = (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
  $("last-latency").textContent = sorted.length ? seconds(latencies.at(-1)) : "–";
  $("median-latency").textContent = sorted.length ? seconds(median) : "–";
}

function showLevels(peaks) {
  const side = document.body.dataset.state === "speaking" ? peaks.agent : peaks.user;
  $("orb").style.setProperty("--level", Math.sqrt(side).toFixed(2));
  const last = levels.at(-1);
  if (!last || last.full) return levels.push(peaks);
  Object.assign(last, { user: Math.max(last.user, peaks.user), agent: Math.max(last.agent, peaks.agent), full: true });
  levels = levels.slice(-BARS);
  drawLevels();
}

function drawLevels() {
  const canvas = $("levels");
  const width = (canvas.width = canvas.clientWidth * devicePixelRatio);
  const lane = (canvas.height = canvas.clientHeight * devicePixelRatio) / 2;
  const pen = canvas.getContext("2d");
  const colour = (name) => getComputedStyle(canvas).getPropertyValue(`--${name}`);
  ["user", "agent"].forEach((side, row) => {
    const middle = (row + 0.5) * lane;
    pen.fillStyle = colour("line");
    pen.fillRect(0, middle - 0.5, width, 1);
    pen.fillStyle = colour(side);
    levels.forEach((peaks, at) => {
      const height = peaks[side] < 0.01 ? 0 : Math.sqrt(peaks[side]) * lane * 0.95;
      pen.fillRect((at * width) / BARS, middle - height / 2, (width / BARS) * 0.65, height);
    });
  });
}

function start({ microphone }) {
  const own = (captions = new Captions($("captions")));
  let isOver = false;
  const latencies = [];
  levels = [];
  $("notice").textContent = microphone ? "" : "The microphone is off for this call.";
  $("cuts").textContent = 0;
  muted = false;
  showLatency(latencies);
  call = new Call({
    levels: showLevels,
    notice: (text) => ($("notice").textContent = text),
    event(event) {
      own.show(event);
      if (isOver) return;
      if (event.type === "agent_state_changed") setState(event.new_state);
      if (event.type === "playback_finished" && event.interrupted) $("cuts").textContent++;
      const latency = event.type === "conversation_item_added" ? callerWait(event.item) : undefined;
      if (latency === undefined) return;
      latencies.push(latency);
      showLatency(latencies);
    },
    ended(why) {
      [call, isOver, muted, endedAt] = [null, true, false, performance.now()];
      $("notice").textContent = why;
      $("text").value = [...own.end(), $("text").value].join(" ").trim();
      $("orb").style.setProperty("--level", 0);
      setState("off");
    },
  });
  setState("connecting");
  call.open({ microphone });
}

// The button changes its meaning under the pointer, so a second click is not a new wish.
$("talk").onclick = ({ detail }) => {
  if (detail > 1) return;
  if (call) call.hangUp();
  else if (performance.now() - endedAt > SECOND_CLICK || $("notice").textContent) start({ microphone: true });
};
$("talk").addEventListener("keydown", (key) => key.repeat && key.key === "Enter" && key.preventDefault());

$("mute").onclick = () => {
  call?.mute((muted = !muted));
  setState();
};

$("typing").onsubmit = (submission) => {
  submission.preventDefault();
  const text = $("text").value.trim();
  if (!text) return;
  if (!call) start({ microphone: false });
  if (!call) return;
  $("text").value = "";
  captions.type(text);
  call.send({ type: "text", text });
};

addEventListener("pagehide", () => call?.hangUp());
setState("off");
addEventListener("resize", () => {
  drawLevels();
  $("captions").scrollTop = $("captions").scrollHeight;
});
drawLevels();
